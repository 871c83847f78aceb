"""`tracemark leaderboard`: build a W&B workspace over a project's runs."""

import json
import os

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.commands.output import Parser
from tracemark.evaluators.report.render.wandb_views import workspaces


def main(arguments: list[str]) -> None:
    parser = Parser(prog="tracemark leaderboard", description="Save leaderboard views in a W&B project.")
    parser.add_argument("--entity", default=os.environ.get("WANDB_ENTITY"), help="default: WANDB_ENTITY")
    parser.add_argument("--project", default=os.environ.get("WANDB_PROJECT", "tracemark"), help="default: tracemark")
    parser.add_argument("--metrics", metavar="NAME", nargs="+", default=(), help="your own, to pin and to plot")
    parser.add_argument("--print", action="store_true", help="print each view as a JSON line, and save nothing")
    options = parser.parse_args(arguments)
    if not options.entity:
        raise TracemarkError("name your W&B team or user, with --entity or WANDB_ENTITY")
    built = workspaces(options.entity, options.project, options.metrics)
    if options.print:
        for workspace in built:
            print(json.dumps(workspace._to_model().model_dump(mode="json", by_alias=True, exclude_none=True)))
        return
    import wandb

    if not wandb.login(prompt=False, verify=False):
        raise TracemarkError("saving a workspace needs a W&B login. Run `wandb login`, or use `tracemark report`")
    for workspace in built:
        try:
            print(workspace.save().url)
        except Exception as error:  # the client's errors share no base class
            raise TracemarkError(f"W&B did not save '{workspace.name}': {first_line(error)}") from error
