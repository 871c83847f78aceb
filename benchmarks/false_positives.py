"""False alarms under one key, by kind of text; not a test.

Run `python -m benchmarks.false_positives PART` with TRACEMARK_DATA set. `tuning` compares remedies for a token list.
`report` runs the presets' own detectors on other kinds of text, under other keys; name presets after it to run
only those.
"""

import gzip
import json
import os
import sys
from pathlib import Path

import numpy as np
from scipy import sparse, special

import tracemark
from benchmarks.worst_key import flagged
from tracemark.bench.data.padding import without_padding
from tracemark.bench.watermarks.clocks import Clocks, common_tokens
from tracemark.bench.watermarks.detectors import EXCESS, KEY_MARGIN, MIN_TOKENS
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.token_list import TokenList

DATA, TOKENS, RATES = Path(os.environ["TRACEMARK_DATA"]), 256, (0.01, 0.001)
PRESETS = ("dgmark", "listmark", "unigram", "kgw", "eth", "tango", "gumbel", "racemark")  # the others share their rules
STOCK_PHRASES = "To solve this problem, let's work step by step.\n\n{}\n\nLet me know if you have any other questions."


def rows(name):
    with gzip.open(DATA / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def tokenised(codec, texts):
    return [np.array(ids[:TOKENS]) for ids in codec.encode_all(texts) if len(ids) >= MIN_TOKENS]


def bad_keys(p_values):
    """For each stated rate, which keys flag too many texts. `p_values` is [keys, texts]."""
    return [(p_values <= rate).mean(1) > EXCESS * rate for rate in RATES]


def tuning_texts():
    def joined(texts, size):
        return ["\n".join(texts[start : start + size]) for start in range(0, 1000 * size, size)]

    answers = [row["answer"] for row in rows("gsm8k-train")]
    return {
        "C4": [row["text"][:3000] for row in rows("c4-realnewslike")[:1000]],
        "GSM8K": joined(answers, 4),
        "CodeAlpaca": joined([row["output"] for row in rows("code_alpaca")], 8),
        "GSM8K within stock phrases": [STOCK_PHRASES.format(answer) for answer in answers[-1000:]],
    }


def token_list_p_values(scored, keys):
    """[keys, texts], where `scored` has the distinct tokens that count in each text."""
    rule, tokens = TokenList(gamma=0.25), np.unique(np.concatenate(scored))
    holds = sparse.csr_array(np.array([np.isin(tokens, own) for own in scored]), dtype=float)
    hits = (holds @ np.array([rule.cells(key, tokens).green for key in keys]).T).T
    return special.bdtrc(hits - 1, holds.sum(1).astype(int), rule.gamma)


def tuning(codec):
    keys, common = [Key(f"tuning {number}") for number in range(2000)], common_tokens(codec, 100)
    for kind, texts in tuning_texts().items():
        counted = [np.unique(ids, return_counts=True) for ids in tokenised(codec, texts)]
        every = token_list_p_values([tokens for tokens, _ in counted], keys)
        rare = token_list_p_values([tokens[~common[tokens] & (counts == 1)] for tokens, counts in counted], keys)
        remedies = {f"p x {factor}": every * factor for factor in (1, 3, 10, 40)}
        remedies |= {f"rare tokens, p x {factor}": rare * factor for factor in (1, 3)}
        for remedy, p_values in remedies.items():
            counts = " / ".join(str(bad.sum()) for bad in bad_keys(p_values))
            print(f"{kind}; {remedy}: {counts} bad keys of {len(keys)}", flush=True)


def report_texts(codec):
    files = sorted((DATA / "d1").glob("*.json"))
    llada = [each["generations"] for file in files for each in json.loads(file.read_bytes())["generations"]]
    llada = [without_padding(text) for text in llada]
    dream = tracemark.load_model("dream", path=str(DATA.parent / "checkpoints" / "Dream-v0-Instruct-7B")).codec
    speeches = codec.encode(" ".join(row["text"] for row in rows("sotu")))
    passages = [np.array(speeches[start : start + TOKENS]) for start in range(0, len(speeches) - TOKENS, TOKENS)]
    functions = [row["prompt"] + row["canonical_solution"] for row in rows("humaneval")]
    return {
        "LLaDA": (codec, tokenised(codec, llada)),
        "LLaDA, Dream's tokenizer": (dream, tokenised(dream, llada)),
        "Speeches": (codec, passages),
        "HumanEval": (codec, tokenised(codec, functions)),
    }


def flagged_shares(watermark, codec, texts, keys, bars):
    """[keys, bars] the shares of texts whose `exact` p-value is at most each bar."""
    default = watermark.detector(codec=codec)

    def tested(key):
        p_values = np.array([default.over_keys.test(key, ids).p_value for ids in texts])
        return (p_values[:, None] <= bars).mean(0)

    if isinstance(watermark.rule, Clocks):  # whose detector hashes every token under 64 subkeys
        shares = flagged(watermark.rule, texts, codec, keys, [(watermark.rule.subkeys, bar) for bar in bars])
    else:
        shares = np.array(list(map(tested, keys)))
    worst = shares[:, 0].argmax()
    assert np.allclose(shares[worst], tested(keys[worst]))
    by_default = np.mean([default.test(keys[worst], ids).p_value <= RATES[0] for ids in texts])
    assert np.isclose(by_default, shares[worst, len(RATES)])
    return shares


def report(codec, *presets):
    keys, rates = [Key(f"field key {number}") for number in range(200)], np.array(RATES)
    bars = np.r_[rates, rates / KEY_MARGIN]  # the second half is `per_key`'s, so that no text is tested twice
    for kind, (own_codec, texts) in report_texts(codec).items():
        for name in presets or PRESETS:
            shares = flagged_shares(tracemark.load_watermark(name, "any"), own_codec, texts, keys, bars)
            for detector, own in zip(("exact", "per_key"), np.split(shares, 2, axis=1), strict=True):
                counts, worst = " / ".join(map(str, (own > EXCESS * rates).sum(0))), own[:, 0].max()
                print(f"{kind} ({len(texts)}); {name}; {detector}: {counts} bad keys, worst {worst:.1%}", flush=True)


if __name__ == "__main__":
    {"tuning": tuning, "report": report}[sys.argv[1]](tracemark.load_model("modernbert").codec, *sys.argv[2:])
