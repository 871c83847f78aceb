"""A user's metric, from the manual's example on. Each test works in a copy of the examples."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import Run
from tests.evaluators.checks.conftest import DOCS, edit, failures
from tests.evaluators.experiments.test_corpus import bring, saved  # noqa: F401
from tracemark.evaluators.config.chosen_metrics import chosen_metrics
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.metric_names import objection

SMALL = "data.limit=4", "data.calibration_limit=2", "decoding.eos=ban", "judge.path=null"
MARKED = "experiment=watermark", "watermark=unigram", "human_texts=0", *SMALL
FRONTIER = (
    *("experiment=watermark_frontier", "watermark=unigram", "watermark.strength=1", "attack=none", *SMALL[:3]),
    *("experiment.budgets=100", "experiment.bigram_drop=1", "human_texts=0", "min_tokens=0", "data=builtin"),
)


@pytest.fixture(autouse=True)
def own_folder(isolated, tmp_path):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)


def write(name, body, method="measure(self, sample)", head="higher_is_better = True"):
    code = f"import tracemark\nclass Own(tracemark.Metric):\n    {head}\n    def {method}:\n        {body}\n"
    Path(f"own_{name}.py").write_text(code)
    Path(f"conf/metric/{name}.yaml").write_text(f"_target_: own_{name}.py:Own\n")


def copied(line, letters):
    words = [word for word in re.split(r"\W", line["text"].lower()) if len(word) >= letters]
    return np.mean([word in re.split(r"\W", line["prompt"].lower()) for word in words] or [0])


def values(result, metric, row=0):
    return {e["id"]: e["value"] for e in result.jsonl("metrics") if (e["row"], e["metric"]) == (row, metric)}


def test_the_manuals_metric_joins_a_run_and_changes_nothing_else(run):
    page = (DOCS / "metrics.md").read_text()
    assert Path("copying.py").read_text() in page and Path("conf/metric/copying.yaml").read_text() in page
    before = run(*MARKED, "keys=2")
    after = run(*MARKED, "keys=2", "metrics=[copying]", "metric.copying.min_letters=1")
    assert after.cost["forward_passes"] == 0 and after.results["arms"] == before.results["arms"]
    assert all(old.items() <= new.items() for old, new in zip(before.rows, after.rows, strict=True))
    assert after.results["config"]["metric"]["copying"] == {"_target_": "copying.py:Copying", "min_letters": 1}
    about = after.results["metrics"]["copying"]
    assert (about["title"], about["higher_is_better"], about["limits"]) == ("copied words", False, [0, 1])
    for index, watermark in ((0, "unigram"), (len(after.rows) - 1, "none")):
        row, lines = after.rows[index], [line for line in after.jsonl("samples") if line["watermark"] == watermark]
        assert values(after, "copying", index) == pytest.approx({line["id"]: copied(line, 1) for line in lines})
        assert (row["n_copying"], row["val/n_copying"]) == (4, 2) and row["copying_lo"] < row["copying_hi"]
    assert after.rows[0]["unmarked_copying"] == after.rows[-1]["copying"]
    for name in after.results["metrics"]:
        own = [line for line in after.jsonl("metrics") if (line["row"], line["metric"]) == (0, name)]
        mean = sum(line["value"] * line["weight"] for line in own) / sum(line["weight"] for line in own)
        assert after.rows[0][name] == pytest.approx(mean)
        assert {line.get("key_index") for line in own} == ({None} if name == "entropy" else {0, 1})
    assert [name for row in before.rows for name in row if not objection(name)] == []


def test_a_metric_gets_the_attacked_text_its_original_and_the_rows_detection(run):
    write("kept", "return len(sample.text) / len(sample.original_text)")
    write("scored", "return [s.detection and s.detection.score for s in samples]", "measure_all(self, samples, means)")
    write("some", "return 2 if sample.score and sample.key_index else None", head="higher_is_better: bool = False")
    result = run(*MARKED, "length.tokens=32", "keys=2", "attack=delete", "metrics=[kept,scored,some]")
    texts = {e["id"]: e["text"] for e in result.jsonl("samples") if e["watermark"] == "unigram"}
    attacked = [e for e in result.jsonl("attacked") if e["label"] and e["split"] == "test"]
    assert values(result, "kept") == {e["id"]: len(e["text"]) / len(texts[e["id"]]) for e in attacked}
    row, control = result.rows[0], result.rows[-1]
    assert row["kept"] < 1 == control["kept"] and (control["scored"], control["n_scored"]) == (None, 0)
    for index in range(len(result.rows) - 1):
        scores = {e["id"]: e["score"] for e in result.jsonl("scores") if e["row"] == index and e["label"]}
        assert values(result, "scored", index) == scores
    assert row["n_some"] == 2 and "some leaves out 2 of 4 test texts" in row["notice"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "job",
    [
        ("experiment=generate", "data.limit=4"),
        ("experiment=tasks", "watermark=unigram", "data.limit=4", "data.calibration_limit=0", "trainer.max_steps=1"),
        FRONTIER,
    ],
    ids=lambda job: job[0],
)
def test_every_experiment_with_answers_measures_them(run, job):
    write("letters", "return len(sample.text)")
    result = run(*job, "metrics=letters")
    index, row = next((index, row) for index, row in enumerate(result.rows) if "budget" not in row)
    expected = {e["id"]: len(e["text"]) for e in result.jsonl("samples") if e["generation"] == row["generation"]}
    assert values(result, "letters", index) == expected
    assert row["letters"] == result.rows[0]["letters"] == pytest.approx(np.mean([*expected.values()]))
    assert {name for row in result.rows for name in row if not objection(name)} == {"letters"}


def test_a_crash_names_its_line_and_loses_no_text(run, command):
    write("broken", "return 1 / 0")
    job = *MARKED, "model=tiny", "logger=none", "length.tokens=16", "length.block=8"
    error = command("run", *job, "metrics=[broken]").error
    assert "metric broken failed at own_broken.py, line 5" in error and "ZeroDivisionError" in error
    assert run(*job).cost["forward_passes"] == 0


@pytest.mark.parametrize(
    "overrides, message",
    [
        ("metrics=[auc]", "already have auc"),
        ("metrics=[texts]", "n_texts"),
        ("metrics=[copyng]", "Choose from copying"),
        ("metric=copying", "metrics=[NAME,...]"),
        ("metric.copying.min_letters=3", "not among metrics=[]"),
        ("metrics=[copying] metric.copying.letters=3", "metric.copying.letters is not a setting"),
        ("metrics=[copying] metric.copying.min_letters=few", "metric.copying.min_letters=few"),
        ("metrics=[undirected]", "which way is better"),
        ("metrics=[copying] experiment=attribution", "no answers for metrics="),
    ],
)
def test_bad_choices_are_refused_before_any_work(command, overrides, message):
    write("undirected", "return 1", head="")
    assert message in command("run", "experiment=generate", "model=tiny", "logger=none", *overrides.split()).error
    assert not list(Path("store").glob("generate/*"))


def test_a_version_follows_code_and_settings_but_not_comments():
    def version(*overrides):
        metric = chosen_metrics(RunConfig.compose(["metrics=[copying]", *overrides]))["copying"]
        return metric.describe("copying")["version"]

    first = version()
    assert version("metric.copying.min_letters=5") != first
    edit("copying.py", "import re\n", "import re  # for words\n")
    assert version() == first
    edit("copying.py", ">= self", "> self")
    assert version() != first


@pytest.mark.slow
def test_a_setting_is_swept(command):
    job = "experiment=generate", "model=tiny", "logger=none", "length.tokens=8", "length.block=8", "data.limit=2"
    reply = command("run", "-m", *job, "metrics=[copying]", "metric.copying.min_letters=1,9", "hydra.sweep.dir=swept")
    assert reply.code == 0, reply.err
    runs = [Run(f"swept/{number}") for number in (0, 1)]
    assert [each.results["config"]["metric"]["copying"]["min_letters"] for each in runs] == [1, 9]
    assert runs[1].cost["forward_passes"] == 0


def test_check_passes_the_example_and_finds_faults(command):
    write("careless", "return sample.detection.score + __import__('random').random()")
    failed = failures(command, "metrics=[copying,careless]")
    assert failed.keys() == {"determinism", "order invariance", "short input", "unwatermarked control"}
    assert "careless failed at own_careless.py, line 5" in failed["short input"]
    assert failures(command, "metrics=[copying]") == {}


def test_messages_are_recovered_here_and_from_the_runs_file(run, bring):  # noqa: F811
    job = "watermark=bytemark", "watermark.strength=20", "judge.path=null"
    ours = run("experiment=watermark", *job, *SMALL[:3], "length.tokens=32", "human_texts=0")
    lines = [line for line in ours.jsonl("samples") if line["watermark"] == "bytemark"]
    config = RunConfig.compose(["experiment=watermark", "model=tiny", *job])
    detector, codec = config.watermark.detector(), config.model.codec
    read = {e["id"]: f"{detector.test(config.key, codec.encode(e['text'])).message:08b}" for e in lines}
    right = {
        e["id"]: np.mean([a == b for a, b in zip(read[e["id"]], f"{e['message']:08b}", strict=True)]) for e in lines
    }
    assert values(ours, "bit_accuracy") == right and ours.rows[0]["bit_accuracy"] > 0.6
    assert ours.rows[0]["exact_recovery"] == np.mean([each == 1 for each in right.values()])
    assert ours.rows[0]["message_bits"] == 8 and "bit_accuracy" not in ours.rows[-1]
    texts = ours.jsonl("attacked")
    emptied = next(line for line in texts if line["label"] and line["split"] == "test")
    emptied |= {"text": "", "digest": ""}
    assert values(bring(*saved(texts), *job), "bit_accuracy") == right | {emptied["id"]: 0.5}


@pytest.mark.slow
def test_a_scan_under_paste_has_a_span_overlap(run):
    result = run(*MARKED, "watermark.strength=20", "length.tokens=32", "detector=scan", "attack=paste")
    assert result.rows[0]["n_span_overlap"] == 4 and result.rows[0]["span_overlap"] > 0.6
    assert {row["detector"] for row in result.rows if "span_overlap" in row} == {"scan"}


def test_a_files_numeric_fields_become_metrics_or_are_named(bring, command):  # noqa: F811
    Path("theirs.csv").write_text(
        "label;score;BLEU 4;ppl;fluent;partly;remark;odd\n"
        "1;3;0,5;10;TRUE;1;a;1\n1;2;0,25;20;false;NA;b;inf\n0;1;1,5;7;true;;c;1\n0;0;2,5;9;true;;d;1\n"
    )
    job = "experiment=corpus", "data.path=theirs.csv"
    result = bring(*job, "experiment.higher_is_better=[bleu_4]", "experiment.lower_is_better=PPL")
    [row], metrics = result.rows, result.results["metrics"]
    figures = {"bleu_4": 0.375, "unmarked_bleu_4": 2, "file_ppl": 15, "ppl": None, "fluent": 0.5, "n_partly": 1}
    assert figures.items() <= row.items() and "partly leaves out 1 of 2" in row["notice"]
    directions = {name: each["higher_is_better"] for name, each in metrics.items()}
    assert directions == {"bleu_4": True, "file_ppl": False, "fluent": None, "partly": None}
    assert result.results["provenance"]["unused_fields"].keys() == {"remark", "odd"}
    assert "not a finite number at theirs.csv, line 3" in command("run", *job, "experiment.lower_is_better=[odd]").error
    assert "only scores" in command("run", *job, "metrics=[copying]").error


def test_a_files_texts_get_a_users_metric_and_its_fields_leave_its_fingerprint(bring):  # noqa: F811
    lines = [
        {"label": n % 2, "score": n, "prompt": f"some words {n}", "text": " words other" + " more" * n}
        for n in range(4)
    ]
    plain = bring(*saved(lines), "judge.path=null")
    more = [line | {"copying": 9, "eval": {"rating": n}} for n, line in enumerate(lines)]
    [row] = bring(*saved(more), "judge.path=null", "metrics=[copying]").rows
    assert row["copying"] == pytest.approx((1 / 3 + 1 / 5) / 2) and (row["file_copying"], row["eval_rating"]) == (9, 2)
    assert plain.rows[0].items() <= row.items()
