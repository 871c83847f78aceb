"""`run`."""

from typing import TYPE_CHECKING

from tracemark.bench.downloads import fetched_by
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import own_notices
from tracemark.evaluators.config.overrides import parse
from tracemark.evaluators.report.load.runs import load_results
from tracemark.evaluators.runtime.app import SWEEP_FLAGS, start
from tracemark.evaluators.runtime.plan_table import once, totals

if TYPE_CHECKING:
    import pandas as pd


@own_notices()
def run(*overrides: str) -> "pd.DataFrame":
    """Run an experiment as `tracemark run` does, in this process, and return its rows as `load_results` would.

        run("experiment=watermark", "watermark=dgmark,kgw", "data.limit=16")

    An override with several values makes a sweep, with or without `-m`. If one of its jobs fails, the others still
    run before the error is raised. With `dry_run=true`, the rows are the stages that the run would go through,
    and `attrs["total"]` sums them, with those that jobs share counted once.
    """
    import pandas as pd

    if wrong := [each for each in overrides if not isinstance(each, str)]:
        raise TracemarkError(f"each override is a string of its own, such as 'seed=1', not {wrong[0]!r:.40}")
    own = [each for each in overrides if each not in SWEEP_FLAGS]
    swept = len(own) < len(overrides) or any(parse(each).is_discrete_sweep() for each in own)
    with fetched_by(["-m", *own] if swept else own):
        jobs = start(overrides)
    if all(job.plan is not None for job in jobs):
        lines = [{"run": str(job.folder), **line} for job in jobs for line in job.plan or ()]
        frame = pd.DataFrame(lines)
        frame.attrs["total"] = totals(once(lines))
        return frame
    return load_results(job.folder for job in jobs if job.plan is None)
