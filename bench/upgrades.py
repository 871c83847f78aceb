"""What to write in place of a name from an earlier release. It ends the error that such a name causes."""

import re

STEPS = {
    r"(named|from|loading) '(bench|evaluators)['.]": (
        "If you meant tracemark's, name it from there: `from tracemark import Order` in Python, "
        "and `_target_: tracemark.Order` in YAML"
    ),
    r"\bsuggests\b": "`suggests` is now `recommended`",
    r"experiment/watermark_table1\b": "It is now experiment=dgmark_table2",
    r"experiment/watermark_table2\b": "It is now experiment=dgmark_table3",
    r"experiment/watermark_table8\b": "It is now experiment=dgmark_table8",
    r"experiment/calibration\b": "It is now experiment=false_positives",
}


def upgrade_step(message: str) -> str:
    """A sentence to add to the message; empty if it has no such name."""
    for pattern, step in STEPS.items():
        if re.search(pattern, message):
            return f". {step} (see CHANGELOG.md)"
    return ""
