"""`import tracemark` in someone else's program. tests/test_install.py has a whole script."""

import inspect
import runpy
from pathlib import Path

import hydra
import pytest

import tracemark
from tracemark.bench.execution.progress import delay

ROOT = Path(__file__).parents[2]


def test_it_works_inside_the_users_own_hydra_app_and_leaves_that_alone(tmp_path):
    for folder, text in (("theirs", "rate: 3"), ("conf", "rate: 4")):
        Path(folder).mkdir()
        Path(folder, f"{folder}.yaml").write_text(text)
    with hydra.initialize_config_dir(str(tmp_path / "theirs"), "their job", "1.2"):
        assert tracemark.load_watermark("unigram", "k").rule.gamma == 0.25
        assert len(tracemark.run("model=tiny", "logger=none", "experiment=generate", "data.limit=1")) == 1
        own = hydra.compose("theirs", return_hydra_config=True)
        assert (own.rate, own.hydra.job.name, own.hydra.runtime.version_base) == (3, "their job", "1.2")
    with hydra.initialize_config_dir(str(tmp_path / "theirs"), version_base="1.3"):
        assert not any(
            source.provider == "user" for source in hydra.compose(None, [], True).hydra.runtime.config_sources
        )


def test_every_public_function_is_annotated():
    for name in tracemark.__all__:
        if inspect.isfunction(found := getattr(tracemark, name)):
            assert {*inspect.signature(found).parameters, "return"} == set(found.__annotations__), name


@pytest.mark.parametrize(("seconds", "shown"), [(0, True), (3600, False)])
def test_only_long_work_has_a_bar(capsys, seconds, shown):
    token = delay.set(seconds)
    tracemark.generate(tracemark.load_model("tiny"), ["a", "b"], tokens=4)
    delay.reset(token)
    assert ("2/2 texts" in capsys.readouterr().err) == shown


def test_the_tour_marks_attacks_detects_and_attributes(capsys, monkeypatch):
    file = ROOT / "docs" / "examples" / "tour.py"
    monkeypatch.setattr("sys.argv", ["tour.py", "tiny", "tiny_deep"])
    runpy.run_path(str(file))
    marked, attacked, unmarked, *attributed = capsys.readouterr().out.splitlines()
    assert [marked, attacked, unmarked] == [
        f"{s} of 4 flagged" for s in ("watermarked: 4", "attacked: 4", "unwatermarked: 0")
    ]
    assert sum(line.count(f"'{name}'") for line, name in zip(attributed, ("tiny", "tiny_deep"), strict=True)) >= 6
    assert len(file.read_text().splitlines()) < 30
