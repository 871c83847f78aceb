"""`tracemark check` on multi-bit watermarks, and on channels that work on finished text."""

import pytest

from tests.conftest import quick
from tests.evaluators.checks.conftest import edit, failures

RECOVERY, POWER = "recovers its message", "detects its own watermark"


@pytest.mark.parametrize("check", quick([RECOVERY, "null calibration", None], RECOVERY, "null calibration"))
def test_the_multi_bit_example_passes(command, only, check):
    if check:
        only(check)
    assert not failures(command, "watermark=bytemark")


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ('step.state["message"][:, None, None]', "0", RECOVERY),
        (
            "chance_of_agreeing(votes, (marks == 1).sum())",
            "stats.binom.sf((marks > 0).sum() - 1, len(coin), 0.5)",
            "null calibration",
        ),
    ],
)
def test_a_lost_message_and_an_uncounted_search_are_found(command, only, old, new, check):
    edit("bytemark.py", old, new)
    only(check)
    assert "message" in failures(command, "watermark=bytemark")[check]


def test_a_choice_that_ignores_the_key_is_found(command, only, monkeypatch):
    monkeypatch.setattr("tracemark.BestOf.finish", lambda *_: 1)
    only(POWER)
    assert "above their first draft" in failures(command, "watermark=bestof", "watermark.strength=2")[POWER]
