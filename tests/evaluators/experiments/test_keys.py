"""Several keys in one job: `key_index` and `keys`."""

import hashlib
import hmac
import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import tracemark
from docs.examples.quotamark import Quota
from tests.conftest import first_few
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import generate
from tracemark.bench.models.tiny import TinyBlock
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import DEMO_KEY, Key
from tracemark.evaluators.experiments.watermark.task_accuracy import Graded
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

ROOT = Key("test key")
EXAMPLES = [Example(number, "the box " * number) for number in range(5)]
JOB = ["experiment=watermark", "watermark=kgw", "watermark.strength=8", "judge.path=null", "human_texts=0"]
JOB += ["data.limit=6", "data.calibration_limit=0", "length.tokens=32", "decoding.eos=ban"]


def test_derived_keys_are_frozen():
    """Text marked by a release must stay detectable. Never update these values."""
    by_hand = Key(hmac.new(b"test key", b"tracemark/1\0key\x003", hashlib.sha256).hexdigest())
    assert (
        ROOT.at(3).words("any", 2).tolist()
        == by_hand.words("any", 2).tolist()
        == [7358752143527486282, -34602855410840315]
    )
    assert ROOT.at(0) is ROOT is ROOT.at(3).at(0) and ROOT.at(3).fingerprint == "90583b175b0bb9a9"


@pytest.mark.parametrize(
    ("name", "settings", "how"),
    first_few(
        [
            ("dgmark", {"lookahead": 2}, {}),
            ("eth", {}, {}),
            ("gumbel", {}, {}),
            ("racemark", {}, {}),
            ("racemark", {}, {"sampler": "llada21", "threshold": 0.3, "edit_threshold": 0.2, "top_k": 4}),
            ("quota", {}, {"threshold": 0.1, "top_k": 4}),
        ],
        3,
    ),
)
def test_a_text_is_the_same_in_a_batch_of_several_keys(workspace, tiny, name, settings, how):
    mark = tracemark.load_watermark(name.replace("quota", "unigram"), ROOT, **settings)
    mark = Watermark(name=name, rule=mark.rule, channel=Quota()) if name == "quota" else mark
    decoding, keys = Decoding(temperature=1, **how), [ROOT.at(number % 3) for number in range(5)]
    model = TinyBlock(name="tiny_block", block=4) if decoding.blockwise else tiny
    job = model, EXAMPLES, Length(tokens=8, block=4), decoding, 0, mark
    alone = [generate(workspace, *job, key).arrays["token_ids"].tolist() for key in keys[:3]]
    workspace.store.root /= "another"
    mixed = generate(workspace, *job, keys).arrays["token_ids"].tolist()
    assert mixed == [alone[number % 3][number] for number in range(5)] != alone[0]


def test_keys_cost_no_decoding_and_detect_knows_them(run, command, tmp_path):
    one, spread = run(*JOB, "key_index=1"), run(*JOB, "key_index=1", "keys=3")
    assert (one.cost["forward_passes"], spread.cost["forward_passes"]) == (12 * 32, 4 * 32), "two texts are stored"
    marked = [line for line in spread.jsonl("samples") if line["watermark"] == "kgw"]
    assert [line["key_index"] for line in marked] == [1, 2, 3, 1, 2, 3]
    assert (spread.rows[0]["n_keys"], spread.rows[0]["worst_key_tpr_at_1pct"], spread.rows[0]["auc"]) == (3, 1, 1)

    texts = [line["text"] for line in marked]
    (tmp_path / "t.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in [*texts, texts[1] + " the"]))
    *known, edited = command("detect", "t.jsonl", "--run", spread.folder).lines
    scores = [line for line in spread.jsonl("scores") if line["row"] == 0 and line["label"]]
    assert [(each["score"], each["key_index"]) for each in known] == [(s["score"], s["key_index"]) for s in scores]
    model, second = tracemark.load_model("tiny"), tracemark.load_watermark("kgw", DEMO_KEY, key_index=2)
    alone = tracemark.detect([texts[1], texts[1] + " the"], second, model)
    assert (known[1]["p_value"], edited["p_value"], edited["key_index"]) == (alone[0].p_value, 3 * alone[1].p_value, 2)
    assert tracemark.detect(texts[0], run=one.folder).p_value == known[0]["p_value"]
    with pytest.raises(TracemarkError, match="did not use key_index=2"):
        tracemark.detect(texts, second, run=one.folder)


def test_an_interval_holds_students_over_keys():
    means = [0.35, 0.7, 0.72, 0.6]
    hits = np.concatenate([np.arange(100) < 100 * mean - 0.5 for mean in means])
    keys = np.tile(np.repeat(range(4), 100), 2)
    found = evaluate(Scores([*range(400)] * 2, np.arange(800) < 400, np.r_[hits * 3.0, [0] * 400], keys), None, "exact")
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert (found["tpr_at_1pct_lo"], found["tpr_at_1pct_hi"]) == pytest.approx(expected)
    assert found["auc_lo"] == pytest.approx(0.5 + expected.low / 2) and found["worst_key_tpr_at_1pct"] == 0.35


def test_so_does_a_tasks_accuracy():
    means = [0.3, 0.7, 0.6, 0.5]
    verdicts = {number: "correct" if number // 4 < 100 * means[number % 4] - 0.5 else "wrong" for number in range(400)}
    answers = SimpleNamespace(keys=[ROOT.at(number % 4) for number in range(400)], settings={"watermark": "any"})
    _, *bounds = Graded(answers, verdicts).accuracy("share").values()
    assert bounds == pytest.approx([*stats.ttest_1samp(means, 0).confidence_interval()])
