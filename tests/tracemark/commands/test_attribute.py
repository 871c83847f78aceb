from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import tracemark
from tests.stubs import synthetic
from tracemark.bench.attribution.features import DDM
from tracemark.bench.attribution.trajectories import load_trajectories
from tracemark.bench.errors import TracemarkError

REFERENCES = "--reference", "a=a.npz", "--reference", "b=b.npz"
PAPERS = "attribution=gta", "feature=ddm"


def save(name, trajectories, **changes):
    arrays = {"confidence": trajectories.confidence, "commit_step": trajectories.commit_step} | changes
    np.savez(name, **{key: value for key, value in arrays.items() if value is not None})


@pytest.fixture(autouse=True)
def files(isolated):
    for name, count, seed, shift in (("a", 60, 0, 0), ("b", 60, 1, 1), ("new", 5, 2, 1)):
        save(name, synthetic(count, seed, shift))


def test_two_arrays_from_any_sampler_are_enough(command):
    lines = command("attribute", "new.npz", *REFERENCES, *PAPERS, "attribution.sigma_floor=0.5").lines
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


NEW = synthetic(5, 2)
WITH_NAN = np.where(np.arange(5)[:, None, None] == 3, np.nan, NEW.confidence)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"confidence": NEW.confidence[0]}, "must be [trajectories, steps, positions]"),
        ({"confidence": WITH_NAN}, "NaN or infinity, first in trajectory 3"),
        ({"confidence": np.log(NEW.confidence)}, "must hold probabilities"),
        ({"confidence": NEW.confidence.astype(str)}, "not numbers"),
        ({"commit_step": None, "confidence": None, "logits": NEW.confidence}, "it holds logits"),
        ({"commit_step": NEW.commit_step * 10**6, "confidence": None}, "must lie in 0 to 599"),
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
    lines = command("attribute", *given, *PAPERS).lines
    expected = [(line["id"], pytest.approx(line["score"])) for line in result.jsonl("scores")[:12]]
    assert [(line["id"], line["scores"]["tiny"] - line["scores"]["tiny_deep"]) for line in lines] == expected
    weights = "--weights", "tiny=tiny", "--weights", "tiny_deep=tiny_deep"
    assert {line["model"] for line in command("attribute", *given, *weights).lines} == {"tiny"}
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


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["effects.alpha=5"], "a method on the DDM"),
        (["attribution.sigma_floor=0.5"], "attribution=gta feature=ddm"),
        (["attribution=blackbox", "feature=ddm"], "does not read feature"),
        (["seed=2"], "does not read seed"),
        ([*PAPERS, "--weights=a=tiny", "--weights=b=tiny_deep"], "runs no model"),
    ],
)
def test_a_setting_that_the_method_would_not_read_is_refused(command, given, message):
    assert message in command("attribute", "new.npz", *REFERENCES, *given).error


def test_an_override_whose_value_looks_like_a_file_is_an_override(command):
    Path("conf/attribution").mkdir(parents=True)
    Path("conf/attribution/weighted.yaml").write_text("_target_: weighted.py:Weighted")
    Path("weighted.py").write_text(WEIGHTED)
    np.savez("w.npz", weights=[1.0, 3.0])
    first, second = ["--reference", "a=a.npz"], ["b-1.5=b.npz"]
    overrides = ["attribution=weighted", "+attribution.prior=w.npz", "model.path=ckpt.pt"]
    for words in ([*first, *overrides, *second], [*overrides, *first, *second], [*first, *second, *overrides]):
        assert command("attribute", "new.npz", *words).lines[0]["scores"] == {"a": 1.0, "b-1.5": 3.0}
    assert list(command("attribute", "new.npz", *first, "model.path=ckpt.pt", *second).lines[0]["scores"]) == [
        "a",
        "b-1.5",
    ]


def test_loaded_models_on_two_kinds_of_device_are_refused(monkeypatch):
    models = {"a": tracemark.load_model("tiny"), "b": tracemark.load_model("tiny_deep")}
    monkeypatch.setattr(
        tracemark.LoadedModel, "device", property(lambda model: torch.device("cpu" if model is models["a"] else "cuda"))
    )
    with pytest.raises(TracemarkError, match="cpu and cuda"):
        tracemark.attribute("new.npz", {"a": "a.npz", "b": "b.npz"}, attribution="replay", weights=models)


WEIGHTED = """
import numpy as np
from tracemark import Fitted, Scorer

class Weighted(Scorer):
    prior: str

    def learn(self, candidates, feature, workspace):
        return Fitted(lambda observed: np.tile(np.load(self.prior)["weights"], (len(observed), 1)))
"""
