"""Each call against the command that it mirrors."""

import json
import pickle
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tracemark
from tests.stubs import synthetic
from tracemark import TracemarkError

PROMPTS = ["the box", "Ana has 12 pens and buys 3 more", "the box", "is it [MASK] or two"]
SAMPLED = {"tokens": 64, "block": 32, "temperature": 3.0, "eos": "ban"}


@pytest.fixture(scope="module")
def model():
    return tracemark.load_model("tiny")


@pytest.fixture(scope="module")
def mark():
    return tracemark.load_watermark("listmark", key="a secret")


@pytest.fixture(scope="module")
def marked(model, mark):
    return tracemark.generate(model, PROMPTS, watermark=mark, **SAMPLED)


@pytest.fixture
def job(run, monkeypatch):
    """The command's run with the settings of `marked`."""
    monkeypatch.setenv("TRACEMARK_KEY", "a secret")
    Path("p.jsonl").write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in PROMPTS))
    given = "data=file data.path=p.jsonl data.limit=null length.tokens=64 length.block=32 decoding.temperature=3"
    return run("experiment=generate", "watermark=listmark", "decoding.eos=ban", *given.split())


def test_generate_gives_the_commands_samples_and_shares_its_store(job, model, mark, marked, monkeypatch):
    lines = job.jsonl("samples")
    assert [asdict(answer) for answer in marked] == [
        {key: line.get(key) for key in asdict(marked[0])} for line in lines
    ]
    assert marked[0].text != marked[2].text and marked.trajectories is None
    monkeypatch.setattr("tracemark.bench.models.hub.load_network", lambda *_, **__: pytest.fail("weights were loaded"))
    again = tracemark.generate(tracemark.load_model("tiny"), PROMPTS, mark, trajectories=True, store="store", **SAMPLED)
    assert again == marked
    stored = tracemark.load_trajectories(job.folder / "trajectories.npz")
    np.testing.assert_array_equal(again.trajectories.confidence, stored.confidence)


def test_generate_has_the_commands_defaults_and_writes_nothing(model, tmp_path):
    (answer,) = tracemark.generate(model, "the box")
    assert len(answer.token_ids) == 32 and sorted(answer.commit_step[:16]) == list(range(16))
    assert tracemark.generate(model, ["the box"], seed=5) == [answer], "greedy"
    whole = tracemark.generate(model, pd.Series(["the box", ""]), block=None, steps=np.int64(1))
    assert [set(each.commit_step) for each in whole] == [{0}, {0}]
    assert tracemark.generate(model, []) == [] and not list(tmp_path.iterdir())


def test_weights_are_read_at_the_first_generate_and_then_kept(tiny, mark, monkeypatch):
    folder = Path(shutil.copytree(tiny.folder(), "données (1), ${x}"))
    weights = (folder / "model.safetensors").rename("aside")
    model = tracemark.load_model("tiny", path=folder, device="cpu")
    assert tracemark.detect("enough words to be scored", mark, model).status == "ok"
    with pytest.raises(TracemarkError, match=r"no \.safetensors"):
        tracemark.generate(model, "a")
    weights.rename(folder / "model.safetensors")
    first = tracemark.generate(model, "a")
    (folder / "config.json").write_text("{}")
    with pytest.raises(TracemarkError, match="changed since they were read"):
        tracemark.generate(model, "a", store="store")
    shutil.rmtree(folder)
    assert tracemark.generate(model, "a") == first


def test_load_watermark_sets_keys_and_hides_the_secret(monkeypatch):
    mark = tracemark.load_watermark("listmark", "a secret", strength=np.float32(2), lookahead=3, rule={"gamma": 0.25})
    assert (mark.channel.strength, mark.channel.lookahead, mark.rule.gamma, mark.rule.fresh) == (2, 3, 0.25, True)
    assert "a secret" not in f"{mark} {mark!r} {mark.model_dump()}"
    monkeypatch.setenv("TRACEMARK_KEY", "a secret")
    assert tracemark.load_watermark("kgw").key.fingerprint == mark.key.fingerprint
    assert tracemark.load_watermark(mark, "other").key.fingerprint != mark.key.fingerprint


def test_detect_gives_the_commands_lines(job, command, model, mark, marked):
    file = job.folder / "samples.jsonl"
    lines = command("detect", file, "--run", job.folder).lines
    assert all(line["watermarked"] for line in lines)
    for found in (
        tracemark.detect(marked, mark, model),
        tracemark.detect((answer.text for answer in marked), mark, model),
        tracemark.detect(file, run=job.folder),
    ):
        assert pd.DataFrame(found).to_dict("records") == lines
    assert asdict(tracemark.detect(marked[0].text, mark, model)) == lines[0]
    z = command("detect", file, "--run", job.folder, "detector=z", "--fpr", "1e-12").lines
    assert list(map(asdict, tracemark.detect(marked, mark, model, detector="z", fpr=1e-12))) == z != lines
    assert not any(each.watermarked for each in tracemark.detect(marked, tracemark.load_watermark(mark, "x"), model))
    for other, message in (
        (tracemark.load_watermark(mark, "x"), "another key"),
        (tracemark.load_watermark("kgw"), "rule"),
    ):
        with pytest.raises(TracemarkError, match=message):
            tracemark.detect(marked, other, model, run=job.folder)


def test_detect_keeps_ids_and_ranks_among_calibration_texts(model, mark, marked):
    unmarked = tracemark.generate(model, PROMPTS, **SAMPLED)
    found = tracemark.detect({"a": marked[0], "b": "hi", "c": " "}, mark, model, calibration=unmarked, fpr=0.2)
    assert [(each.id, each.status, each.p_value, each.watermarked) for each in found] == [
        ("a", "ok", 1 / 5, True),
        ("b", "too_short", None, None),
        ("c", "empty", None, None),
    ]


def test_a_notebook_shows_the_verdict_and_each_tokens_colour(model, mark, marked):
    text = marked[0].text + " <b>é</b>"
    found = tracemark.detect(text, mark, model)
    shown, marks = found._repr_html_(), mark.detector().test(mark.key, model.codec.encode(text)).marks
    assert "watermarked with listmark at an FPR of 0.001" in shown and "<b>" not in shown
    assert shown.partition("<article>")[2].count('class="for"') == (marks == 1).sum()
    assert pickle.loads(pickle.dumps(found))._repr_html_() == shown
    several = tracemark.detect([text, "it is the box that she buys each day", "hi"], mark, model)._repr_html_()
    assert all(each in several for each in ("1 of 3 texts are flagged", "1: listmark is not detected", "2: too short"))


def test_attack_is_the_runs_own(model, marked, workspace):
    from tracemark.bench.attacks.edits import Edit

    means = tracemark.Means(workspace, model.codec, 4, [])
    expected = Edit(operation="delete", rate=0.5).apply([answer.text for answer in marked], means)
    assert tracemark.attack(marked, "delete", model, rate=0.5, seed=4) == expected
    assert tracemark.attack(marked[0].text, Edit(operation="delete", rate=0.5), model, seed=4) == expected[0]
    assert tracemark.attack(" 1 2", "paste", model, donors=["the the the"]).count(" the") == 2
    assert tracemark.attack(marked[0], "paraphrase", model) != marked[0].text and not Path("store").exists()


def test_attribute_gives_the_commands_lines_from_any_form(command):
    a, b, new = synthetic(30, 0), synthetic(30, 1, 1), synthetic(5, 2, 1)
    for name, each in {"a": a, "b": b, "new": new}.items():
        each.save(f"{name}.npz")
    references = {"a": Path("a.npz"), "b": (b.confidence, b.commit_step)}
    given = "attribute", "new.npz", "--reference=a=a.npz", "--reference=b=b.npz"

    def lines(*arguments, **keywords):
        return [
            {k: v for k, v in asdict(e).items() if k != "p_value"} for e in tracemark.attribute(*arguments, **keywords)
        ]

    with np.load("new.npz") as arrays:
        assert all(lines(form, references) == command(*given).lines for form in (new, "new.npz", arrays))
    other = command(*given, "attribution=distance", "effects.alpha=3").lines
    assert lines(new, references, attribution="distance", effects={"alpha": 3}) == other != command(*given).lines
    assert lines(new, references, "attribution=distance", feature=tracemark.DDM(effects={"alpha": 3})) == other


def test_attribute_replays_through_loaded_models(model):
    models = {"shallow": model, "deep": tracemark.load_model("tiny_deep")}
    written = {name: tracemark.generate(each, PROMPTS, tokens=4, trajectories=True) for name, each in models.items()}
    for name, answers in written.items():
        assert {each.model for each in tracemark.attribute(answers, written, attribution="replay", weights=models)} == {
            name
        }
    assert not Path("store").exists()


SMALL = "model=tiny", "logger=none", "experiment=generate", "data.limit=2", "length.tokens=4"


def test_run_returns_the_commands_rows_and_prints_nothing(run, capsys):
    expected = run(*SMALL).rows
    frame = tracemark.run(*SMALL)
    assert frame[list(expected[0])].to_dict("records") == expected and capsys.readouterr().out == ""
    pd.testing.assert_frame_equal(frame, tracemark.load_results(Path("outputs/runs").resolve()))
    assert tracemark.run(*SMALL, "seed=9", "decoding=random", "dry_run=true").missing.tolist() == [2]


def test_run_sweeps_and_outlives_a_failure():
    assert tracemark.run(*SMALL, "decoding=margin,entropy").decoding.tolist() == ["margin", "entropy"]
    with pytest.raises(TracemarkError, match="seed=bad"):
        tracemark.run("-m", *SMALL, "seed=bad,1", "hydra.sweep.dir=sweep")
    frame = tracemark.load_results("sweep")
    assert (frame.seed.tolist(), [each["status"] for each in frame.attrs["problems"]]) == ([1], ["failed"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("load_model('lada')", "Could not find 'model/lada'. Choose from diffusion_gemma, distilroberta"),
        ("load_model('GSAI-ML/LLaDA-1.5')", "as path="),
        ("load_model('tiny', path='./absent')", "not a folder"),
        ("load_model('tiny', depth=3)", "model.depth is not a setting"),
        ("load_model('tiny', dtype='float8')", "model.dtype=float8"),
        ("load_model('tiny', device='abacus')", "not usable"),
        ("load_model('tiny', 'ckpt')", "needs its tokenizer"),
        ("load_watermark('dgmarc')", "Choose from bands, bestof"),
        ("load_watermark('none')", "is not a watermark"),
        ("load_watermark('dgmark', key='')", "not empty"),
        ("load_watermark('dgmark', key=42)", "must be a string"),
        ("load_watermark('dgmark', gamma=0.3)", "watermark.gamma is not a setting"),
        ("load_watermark('dgmark', strength=-1)", "strength=-1"),
        ("generate('tiny', ['a'])", "from tracemark.load_model"),
        ("generate(model, ['a'], 'dgmark')", "from tracemark.load_watermark"),
        ("generate(model, ['a', None])", "prompt 1 must be a string"),
        ("generate(model, pd.DataFrame({'prompt': ['a']}))", "not DataFrame"),
        ("generate(model, ['\\ud83d'])", "surrogate"),
        ("generate(model, ['x' * 1020])", "leave no room"),
        ("generate(model, ['a'], temprature=1)", "decoding.temprature is not a setting"),
        ("generate(model, ['a'], tokens=0)", "length.tokens=0"),
        ("generate(model, ['a'], seed='x')", "seed=x"),
        ("generate(model, ['a'], store=True)", "not the path of a folder"),
        ("generate(model, ['a'], cache='dual', trajectories=True)", "a trajectory needs"),
        ("generate(model, ['a'], load_watermark('gumbel'))", "greedy decoding has none"),
        ("detect('a', model, mark)", "needs a model"),
        ("detect(b'a', mark, model)", "not bytes"),
        ("detect([[1.5]], mark, model)", "text 0 must be a string"),
        ("detect('a', mark, model, fpr=5)", "between 0 and 1"),
        ("detect('a', mark, model, detector='best')", "Choose from per_key"),
        ("detect('a', mark, model, column='body')", "are for a file"),
        ("detect('a', mark, model, fdr=0.1)", "no keyword fdr"),
        ("attack('a', 'delete', model, rate=2)", "attack.rate=2"),
        ("attack('a', 'paste', model)", "donors="),
        ("attribute(one, {'a': one})", "two candidates"),
        ("attribute(one.confidence, {'a': one, 'b': one})", "not ndarray"),
        ("attribute(generate(model, 'a'), {'a': one, 'b': one})", "trajectories=True"),
        ("attribute((one.confidence + 1, one.commit_step), {'a': one, 'b': one})", "must hold probabilities"),
        ("attribute(one, {'a': one, 'b': one}, sigma=1)", "sigma is not a setting"),
        ("run('model=lada')", "Could not find"),
        ("run('decoding.temprature=1')", "no such key"),
        ("run('seed=[')", "cannot read the override"),
        ("run(['seed=1'])", "a string of its own"),
        ("run('seed=1,2', 'hydra.run.dir=x')", "Give hydra.sweep.dir"),
    ],
)
def test_bad_input_raises_our_error_with_the_cause(model, mark, call, message):
    names = {name: getattr(tracemark, name) for name in tracemark.__all__}
    with pytest.raises(TracemarkError, match=message) as raised:
        eval(call, names | {"model": model, "mark": mark, "pd": pd, "one": synthetic(4, 0)})
    assert "\n" not in str(raised.value)
