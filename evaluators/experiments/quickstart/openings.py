"""What the first run says before each half, so that a newcomer can read its progress lines."""

from textwrap import fill

from tracemark.evaluators.results.wording import PROSE_WIDTH
from tracemark.trainers.scenarios import SUFFIX, Role, Scenario

ROLES: dict[Role, str] = {
    "reference": "the result of a fine-tuning run",
    "checkpoint": "an earlier checkpoint of that run",
    "independent": "the result of an independent run",
    "quantised": "a quantised copy of that result",
}
WATERMARK_OPENING = (
    "Part 2 of 2: watermarks. The model answers the same test prompts with each watermark, and with none.\n"
    "Each of those sets of answers is then measured in turn."
)


def attribution_opening(scenario: Scenario) -> str:
    lines = ["Part 1 of 2: attribution."]
    if scenario.variants:
        meanings = "; ".join(f"-{SUFFIX[role]} is {ROLES[role]}" for role in scenario.variants)
        lines.append(f"After a model's name, {meanings}.")
    lines.append("Scorers are trained on one set of answers (reference), and measured on another (test).")
    return fill(" ".join(lines), PROSE_WIDTH, break_on_hyphens=False)
