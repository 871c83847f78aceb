"""Each scorer asks for the arrays that it reads, and the default is the best one that they allow."""

import numpy as np
import pytest

import tracemark
from tests.stubs import synthetic
from tracemark.bench.errors import TracemarkError


def arrays(count, seed, model, *names):
    """Model 0 decodes mostly from the left and model 1 from the right; their other arrays differ too."""
    rng = np.random.default_rng(seed)
    order = (np.arange(6) * (1 - 2 * model) + rng.normal(0, 1, (count, 6))).argsort(1).argsort(1)
    ids = rng.integers(0, 8, (count, 6)) + 10 * model
    everything = {
        "confidence": synthetic(count, seed, 2 * model).confidence,
        "commit_step": order,
        "token_ids": ids,
        "token_logprob": -rng.uniform(1, 2, (count, 6)) * 5**model,
        "text": np.array([" ".join(f"w{token}" for token in row) for row in ids]),
    }
    return {name: everything[name] for name in names}


def references(count, *names):
    return {"a": arrays(count, 0, 0, *names), "b": arrays(count, 1, 1, *names)}


@pytest.mark.parametrize(
    ("names", "count", "best"),
    [
        (("confidence", "commit_step", "token_ids"), 20, ("attribution=kernel", "feature=summaries")),
        (("confidence", "commit_step"), 5, ("attribution=gta", "feature=summaries")),
        (("confidence",), 20, ("attribution=kernel", "feature=confidence")),
        (("commit_step", "token_ids"), 20, ("attribution=bag_of_tokens",)),
        (("text",), 20, ("attribution=bag_of_tokens",)),
        (("token_logprob",), 20, ("attribution=perplexity",)),
        (("commit_step",), 20, ("attribution=blackbox",)),
    ],
)
def test_the_default_is_the_best_method_for_the_arrays(names, count, best):
    new, known = arrays(5, 2, 1, *names), references(count, *names)
    found = tracemark.attribute(new, known)
    assert found == tracemark.attribute(new, known, *best)
    assert all(each.scores["b"] > each.scores["a"] for each in found)


def test_the_order_alone_gives_the_scores_of_whole_files(command):
    for folder, names in {"whole": ("confidence", "commit_step"), "order": ("commit_step", "token_ids")}.items():
        for name, each in {"new": arrays(5, 2, 1, *names), **references(20, *names)}.items():
            np.savez(f"{folder}-{name}.npz", **each)

    def scores(new, known, *overrides):
        given = f"{new}-new.npz", "--reference", f"a={known}-a.npz", f"b={known}-b.npz"
        return [line["scores"] for line in command("attribute", *given, *overrides).lines]

    expected = scores("whole", "whole", "attribution=blackbox")
    assert scores("order", "order", "attribution=blackbox") == expected
    assert scores("order", "order", "attribution=gta", "feature=history") == expected
    assert scores("order", "whole") == expected


def test_an_answer_that_took_fewer_steps_scores_the_same_alone():
    new, known = arrays(2, 2, 1, "commit_step")["commit_step"], references(20, "commit_step")
    new[0] //= 2
    alone, together = (tracemark.attribute({"commit_step": rows}, known)[0] for rows in (new[:1], new))
    assert alone.scores == pytest.approx(together.scores)


def test_a_missing_array_is_named_with_the_method_that_reads_it():
    order, whole = ("commit_step",), ("confidence", "commit_step")
    for new, known, overrides, message in (
        (order, whole, ["attribution=gta"], "trajectories has no 'confidence' array, which attribution=gta on feature"),
        (whole, order, ["attribution=kernel"], "a's references has no 'confidence' array"),
        (("text",), whole, [], "no array of the answers in common"),
    ):
        with pytest.raises(TracemarkError, match=message):
            tracemark.attribute(arrays(5, 2, 1, *new), references(20, *known), *overrides)
