"""What a run records is what it ran: under a primary config of the user's, at every point, in every process."""

from pathlib import Path

import pytest

from tests.conftest import Run
from tracemark.evaluators.config.compose import Config
from tracemark.evaluators.config.overrides import spelt
from tracemark.evaluators.config.points import PointComposer
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF

MINE = """\
defaults:
  - config
  - override model: tiny
  - override logger: none
  - _self_
seed: 7
length: {tokens: 16, block: 8}
data: {limit: 2, calibration_limit: 0}
"""


def write(text):
    Path("conf").mkdir(exist_ok=True)
    Path("conf/mine.yaml").write_text(text)


@pytest.fixture
def points(command, monkeypatch):
    """The configs that a command's job would run, as its experiment makes them."""

    def of(*arguments):
        found = []

        def collect(config, *_):
            found.extend(config.group("experiment").points(config))

        monkeypatch.setattr("tracemark.evaluators.runtime.runner.run_job", collect)
        reply = command("run", "--config-name", "mine", *arguments)
        assert reply.code == 0, reply.err
        return found

    return of


def test_both_halves_of_the_quickstart_run_under_the_file(points):
    write(MINE)
    found = [(each.general.seed, each.values["model"]["name"], each.length.label) for each in points()]
    assert found == [(7, "tiny", "t16_b8")] * 6


def test_a_key_of_the_file_is_not_swept_even_at_its_default_and_the_command_line_beats_it(points):
    write(MINE.replace("seed: 7", "n: 7\nseed: ${n}") + "watermark: {lookahead: 1}\n")
    found = points("experiment=dgmark_table2", "watermark=dgmark", "sampling=top3", "n=3")
    assert [(each.general.seed, each.tuning()["lookahead"]) for each in found] == [(3, 1)]


@pytest.mark.slow
def test_an_edited_copy_of_our_config_serves_too(points):
    ours = (CONF / "config.yaml").read_text()
    write(ours.replace("\nseed: 0", "\nseed: 7").replace("experiment: quickstart", "experiment: dgmark_table2"))
    found = points("watermark=dgmark", "sampling=top3")
    assert [(each.general.seed, each.tuning()["lookahead"]) for each in found] == [(7, 1), (7, 3), (7, 5), (7, 8)]


@pytest.mark.parametrize(
    ("text", "said"), [("defaults: [_self_, config]\nseed: 7", "sets seed, and its defaults"), ("seed: 7", "lacks")]
)
def test_a_file_that_would_not_take_effect_is_refused(command, text, said):
    write(text)
    assert said in command("run", "--config-name", "mine").error


@pytest.mark.slow
def test_a_saved_config_runs_again_unless_its_job_would_vary_it(command, run):
    first = run("experiment=generate", "data.limit=1", "seed=7", "sampling=top3")
    write((first.folder / ".hydra/config.yaml").read_text())
    assert command("run", "--config-name", "mine", "hydra.run.dir=again").code == 0
    assert Run("again").jsonl("samples") == first.jsonl("samples")
    write(command("run", "model=tiny", "logger=none", "--cfg", "job").out)
    assert "a saved config" in command("run", "--config-name", "mine").error


def test_a_study_writes_the_texts_of_the_files_seed_and_records_each_rows_config(command, no_pictures):
    write(MINE)
    study = "experiment=watermark", "+experiment.grid={penalty:['decoding.repeat_penalty=0.0,1.5']}", "human_texts=0"
    typed = "model=tiny logger=none seed=7 length.tokens=16 length.block=8 data.limit=2 data.calibration_limit=0"
    assert command("run", "--config-name", "mine", *study, "hydra.run.dir=file").code == 0
    assert command("run", *typed.split(), *study, "hydra.run.dir=typed").code == 0
    run = Run("file")
    assert run.jsonl("samples") == Run("typed").jsonl("samples")
    assert {row["seed"] for row in run.rows} == {run.results["config"]["seed"]} == {7}
    for row, own in zip(run.rows, run.results["row_configs"], strict=True):
        penalty = run.results["arms"][row["arm"]]["conditions"]["decoding.repeat_penalty"]
        assert own == ({"decoding.repeat_penalty": 1.5} if penalty else {})
    assert any(run.results["row_configs"])


@pytest.mark.parametrize("value", ["7", "null", "a,b", "it's\\", "données (1)", 1e-5, None, True, [1, "x y", [None]]])
def test_a_value_survives_as_an_override(value):
    found = Config.compose([f"+own={spelt(value)}"]).composed.own
    assert found == value and isinstance(found, str) == isinstance(value, str)


def test_a_point_keeps_python_values_and_the_jobs_clock():
    config = RunConfig.compose(["logger.name=${now:%f}"])
    started = config.values["logger"]["name"]
    point = PointComposer(config.updated("model", {"dtype": "bfloat16"})).point(["attack=delete"])
    assert (point.values["model"]["dtype"], point.values["logger"]["name"]) == ("bfloat16", started)


@pytest.mark.slow
def test_the_frontier_gives_the_same_rows_in_two_processes(run, forked_members):
    study = "experiment=watermark_frontier watermark=dgmark attack=none scale=cpu data=builtin data.limit=2 keys=1"
    job = *study.split(), "experiment.strengths.order=[1]", "experiment.budgets=[100]", "experiment.bigram_drop=1"
    shared = run(*job, "devices=2", "human_texts=0")
    assert shared.rows[0]["strength"] == 4
    assert shared.rows == run(*job, "human_texts=0").rows
