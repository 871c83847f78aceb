from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from bench.attribution.features import DDM
from bench.attribution.trajectories import load_trajectories
from bench.errors import TracemarkError
from tests.stubs import synthetic

REFERENCES = "--reference", "a=a.npz", "--reference", "b=b.npz"


def save(name, trajectories, **changes):
    arrays = {"confidence": trajectories.confidence, "commit_step": trajectories.commit_step} | changes
    np.savez(name, **{key: value for key, value in arrays.items() if value is not None})


@pytest.fixture(autouse=True)
def files(isolated):
    for name, count, seed, shift in (("a", 60, 0, 0), ("b", 60, 1, 1), ("new", 5, 2, 1)):
        save(name, synthetic(count, seed, shift))


def test_two_arrays_from_any_sampler_are_enough(command):
    lines = command("attribute", "new.npz", *REFERENCES, "attribution.sigma_floor=0.5").lines
    cells = DDM().extract(synthetic(60, 0)).astype(float)
    expected = stats.norm(cells.mean(0), cells.std(0).clip(min=0.5)).logpdf(DDM().extract(synthetic(5, 2, 1)))
    assert [line["id"] for line in lines] == list(range(5))
    assert [line["scores"]["a"] for line in lines] == pytest.approx(expected.sum((1, 2)))
    assert [line["model"] for line in lines] == [max(line["scores"], key=line["scores"].get) for line in lines]


def test_other_dtypes_and_argument_orders_change_nothing(command):
    new = synthetic(5, 2, 1)
    save("same", new, confidence=new.confidence.astype(float), commit_step=new.commit_step.astype(float))
    expected = command("attribute", "new.npz", *REFERENCES, "feature=confidence").lines
    assert command("attribute", "same.npz", "feature=confidence", "--reference", "a=a.npz", "b=b.npz").lines == expected
    assert {line["model"] for line in expected} == {"b"}


def test_a_tie_names_no_model(command):
    lines = command("attribute", "new.npz", "--reference", "a=a.npz", "--reference", "twin=a.npz").lines
    assert {line["model"] for line in lines} == {None}


def test_none_of_these(command):
    for name, seed, shift in (("a2", 3, 0), ("b2", 4, 1), ("stranger", 5, -2), ("own", 6, 1)):
        save(name, synthetic(100, seed, shift))
    options = *REFERENCES, "--calibration", "a=a2.npz", "--calibration", "b=b2.npz", "feature=confidence"
    assert {line["model"] for line in command("attribute", "stranger.npz", *options).lines} == {None}
    assert 1 <= sum(line["model"] is None for line in command("attribute", "own.npz", *options).lines) <= 12
    assert "at least 999" in command("attribute", "own.npz", *options, "--none-rate", "0.001").error
    reused = *REFERENCES, "--calibration", "a=a.npz", "--calibration", "b=b2.npz"
    assert "shares trajectories" in command("attribute", "own.npz", *reused).error


NEW = synthetic(5, 2)
WITH_NAN = np.where(np.arange(5)[:, None, None] == 3, np.nan, NEW.confidence)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"confidence": NEW.confidence[0]}, "must be [trajectories, steps, positions]"),
        ({"confidence": WITH_NAN}, "NaN or infinity, first in trajectory 3"),
        ({"confidence": np.log(NEW.confidence)}, "must hold probabilities"),
        ({"confidence": NEW.confidence.astype(str)}, "not numbers"),
        ({"commit_step": None}, "no 'commit_step' array"),
        ({"commit_step": NEW.commit_step[:4]}, "calls for (5, 6)"),
        ({"commit_step": NEW.commit_step + 1}, "must lie in 0 to 5"),
        ({"commit_step": NEW.commit_step / 2}, "whole numbers"),
        ({"confidence": NEW.confidence[:, :, :4], "commit_step": NEW.commit_step[:, :4]}, "6 steps of 4 positions"),
        ({"id": np.array([{}] * 5)}, "plain arrays"),
        ({"format_version": 3}, "format version 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(command, changes, message):
    save("bad", NEW, **changes)
    error = command("attribute", "bad.npz", *REFERENCES).error
    assert "bad.npz" in error and message in error


def test_bad_references_are_named(command, tmp_path):
    save("one", synthetic(1, 0))
    (tmp_path / "text.npz").write_text("not a zip")
    for file, message in (("one", "too few references"), ("text", "not a whole .npz"), ("absent", "no such file")):
        error = command("attribute", "new.npz", "--reference", "a=a.npz", "--reference", f"b={file}.npz").error
        assert f"{file}.npz" in error and message in error
    assert "two candidates" in command("attribute", "new.npz", "--reference", "a=a.npz").error
    assert "--weights a=FOLDER" in command("attribute", "new.npz", *REFERENCES, "attribution=replay").error


def test_a_runs_own_files_give_the_runs_own_scores(command, run):
    result = run("experiment=attribution", "scenario=custom", "scenario.models=[tiny,tiny_deep]")
    folder = result.folder / "trajectories"
    given = [folder / "tiny-test.npz", *(f"--reference={n}={folder}/{n}-reference.npz" for n in ("tiny", "tiny_deep"))]
    lines = command("attribute", *given).lines
    expected = [(line["id"], pytest.approx(line["score"])) for line in result.jsonl("scores")[:12]]
    assert [(line["id"], line["scores"]["tiny"] - line["scores"]["tiny_deep"]) for line in lines] == expected
    weights = "--weights", "tiny=tiny", "--weights", "tiny_deep=tiny_deep"
    assert {line["model"] for line in command("attribute", *given, *weights, "attribution=replay").lines} == {"tiny"}
    sampled = run("experiment=generate", "decoding.temperature=1").folder / "trajectories.npz"
    assert "different decoding settings" in command("attribute", sampled, *given[1:]).error


def test_a_file_of_another_kind_is_named_for_what_it_is(command):
    torch.save({"confidence": torch.tensor(NEW.confidence)}, "b.pt")
    assert "b.pt is a PyTorch file" in command("attribute", "new.npz", "--reference", "a=a.npz", "b=b.pt").error
    np.save("one.npy", NEW.confidence)
    np.savez_compressed("damaged", confidence=NEW.confidence, commit_step=NEW.commit_step)
    packed = Path("damaged.npz").read_bytes()
    Path("damaged.npz").write_bytes(packed[:64] + b"\xff" * 20 + packed[84:])
    for file, message in (("one.npy", "holds one array"), ("damaged.npz", "not a whole"), (".", "is a directory")):
        with pytest.raises(TracemarkError, match=message):
            load_trajectories(file)


def test_an_override_that_changes_nothing_gets_a_notice(command):
    given = "feature=confidence", "effects.alpha=5", "attribution.sigma_floor=0.5", "seed=2", "model=tiny"
    ignored = [
        line for line in command("attribute", "new.npz", *REFERENCES, *given).err.splitlines() if "ignores" in line
    ]
    assert ignored == [f"attribute ignores {key}" for key in ("effects.alpha", "seed", "model")]
    assert "ignores" not in command("attribute", "new.npz", *REFERENCES, "effects.gamma=-3").err
