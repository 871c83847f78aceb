import gzip
import json
import re
from dataclasses import replace
from itertools import combinations

import pytest

from tracemark.bench.data import public
from tracemark.bench.data.base import PARTS, Data, Example, PromptSet, head_of
from tracemark.bench.data.builtin import BuiltinPrompts, word_problems
from tracemark.bench.data.file import PromptFile
from tracemark.bench.data.public import C4, GSM8K, CodeAlpaca, WaterBench
from tracemark.bench.errors import TracemarkError

PAPER = (0.3, 0.3, 0.1, 0.3)


class Given(Data):
    name: str = "given"
    corpus: PromptSet

    def read(self):
        return self.corpus


def corpus(prompts, **options):
    return PromptSet(tuple(Example(prompt, prompt, " end") for prompt in prompts), "test", **options)


NUMBERED = corpus([f"{number} pens" for number in range(40)])


def test_parts_are_disjoint_seeded_and_blind_to_row_order(tiny):
    pools = Given(corpus=NUMBERED).split(tiny.codec).pools
    assert sorted(example.id for part in PARTS for example in pools[part]) == sorted(e.id for e in NUMBERED.examples)
    assert [len(pools[part]) for part in PARTS] == [10] * 4
    assert Given(corpus=replace(NUMBERED, examples=NUMBERED.examples[::-1])).split(tiny.codec).pools == pools
    assert Given(corpus=NUMBERED, seed=1).split(tiny.codec).pools != pools


def test_a_larger_limit_keeps_the_smaller_ones_prompts(tiny):
    small, large = (Given(corpus=NUMBERED, limit=n, reference_limit=2).split(tiny.codec) for n in (3, 6))
    assert [len(small.take(part)) for part in PARTS] == [10, 2, 3, 3]
    assert large.take("test")[:3] == small.take("test")
    with pytest.raises(TracemarkError, match=r"10 distinct prompts, fewer than 11. Lower data\.limit"):
        Given(corpus=NUMBERED, limit=11).split(tiny.codec).take("test")


def test_prompts_that_a_cut_makes_equal_do_not_leak_between_parts(tiny):
    alike = corpus(["", "x", "x", *(f"the {number % 5} and {number}" for number in range(40))], prose=True)
    split = Given(corpus=alike, prompt_tokens=5).split(tiny.codec)
    examples = [example for pool in split.pools.values() for example in pool]
    assert sorted(example.prompt for example in examples) == [*(f"the {n} and" for n in range(5)), "x"]
    assert all(example.prompt + example.answer == example.id + " end" for example in examples)
    assert split.counts == {"rows": 43, "empty": 1, "duplicate": 36, "cut": 40}


@pytest.mark.parametrize(("size", "head"), [(3, "one"), (6, "one"), (7, "one two"), (2, "on"), (99, "one two three")])
def test_cuts_fall_at_word_boundaries(size, head):
    assert head_of("one two three", size) == head


def test_builtin_answers_are_right_and_in_gsm8k_format():
    for example in word_problems()[:500]:
        notes = re.findall(r"<<(\d+[-+*/]\d+)=(\d+)>>\2", example.answer)
        assert [eval(sum_) for sum_, _ in notes] == [int(result) for _, result in notes]
        assert example.answer.endswith(f"\n#### {notes[-1][1]}")


def test_builtin_prose_is_labelled_and_fills_the_default_job(tiny):
    split = BuiltinPrompts(name="builtin", subset="prose", limit=32, shares=(0.1, 0.1, 0.4, 0.4)).split(tiny.codec)
    assert "model-written" in split.provenance()["source"]
    assert len(split.take("test")) == len(split.take("calibration")) == 32


def test_a_missing_local_set_is_an_error_not_another_set(monkeypatch, tmp_path):
    monkeypatch.setenv("TRACEMARK_DATA", str(tmp_path))
    with pytest.raises(TracemarkError, match=r"no gsm8k-train\.jsonl\.gz"):
        GSM8K(name="gsm8k").read()
    (tmp_path / "gsm8k-train.jsonl.gz").write_bytes(gzip.compress(b'{"text": "wrong set"}\n'))
    with pytest.raises(TracemarkError, match="needs the fields question, answer"):
        GSM8K(name="gsm8k").read()


def test_gsm8k_splits_at_the_papers_sizes(public_data, tiny):
    split = GSM8K(name="gsm8k", shares=PAPER, tagged=True).split(tiny.codec)
    assert [len(split.pools[part]) for part in PARTS] == [2242, 2242, 747, 2242]
    for a, b in combinations(PARTS, 2):
        assert not {example.prompt for example in split.pools[a]} & {example.prompt for example in split.pools[b]}
    example = split.pools["test"][0]
    assert example.prompt.startswith(public.TAGGED_INSTRUCTION)
    assert GSM8K(name="gsm8k", tagged=True, instruction="Go. ").read().instruction == "Go. "
    assert re.fullmatch(r"(?s)<reasoning>\n.+\n</reasoning>\n<answer>\n-?[\d,]+\n</answer>", example.answer)


def test_code_alpaca_and_c4(public_data):
    assert len(CodeAlpaca(name="code_alpaca").read().examples) == 20022 - 6
    with gzip.open(public_data / "c4-realnewslike.jsonl.gz", "rt", encoding="utf-8") as file:
        pages = [json.loads(line)["text"] for line in file]
    examples = C4(name="c4").read().examples
    assert [example.prompt + example.answer for example in examples] == pages
    assert max(len(example.prompt) for example in examples) == 300


def test_waterbench_asks_in_its_own_words_and_cuts_only_the_question(public_data, tiny):
    templates, asked = json.loads((public_data / "waterbench-templates.json").read_text()), set()
    for name, template in templates.items():
        with gzip.open(public_data / f"waterbench-{name}.jsonl.gz", "rt", encoding="utf-8") as file:
            asked |= {template.format(**json.loads(line)) for line in file}
    whole = WaterBench(name="waterbench", shares=(0, 0, 0, 1))
    assert {example.prompt for example in whole.split(tiny.codec).pools["test"]} == asked
    cut = WaterBench(name="waterbench", subset="finance_qa", prompt_tokens=8).split(tiny.codec).pools["test"]
    assert all(re.search(r"within 300 words:\n\n\S", example.prompt) for example in cut)
    authors = [WaterBench(name="waterbench", subset=name).read().authors for name in ("all", *templates)]
    assert authors == ["unknown", "human", "human", "model"]


def test_a_users_file_keeps_its_order_and_duplicates(tiny, tmp_path):
    (tmp_path / "p.csv").write_text("Prompt,Answer\nb,1\n,2\na,3\nb,4\n")
    examples, provenance = PromptFile(name="file", path="p.csv").prompts(tiny.codec)
    assert examples == [Example(0, "b", "1"), Example(2, "a", "3"), Example(3, "b", "4")]
    assert provenance["empty"] == 1
    (tmp_path / "p.csv").write_text("id,prompt\n7,a\n7,b\n")
    with pytest.raises(TracemarkError, match=r"line 3: the id '7' is also at p\.csv, line 2"):
        PromptFile(name="file", path="p.csv").read()
