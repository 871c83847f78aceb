"""Faults that earlier code had, and which rows of a stored run each one touched."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

Values = dict[str, Any]
PRESET_PATHS = (
    *("tiny", "random", "distilbert/distilroberta-base", "answerdotai/ModernBERT-base", "openai-community/gpt2"),
    *("GSAI-ML/LLaDA-8B-Instruct", "GSAI-ML/LLaDA-1.5", "Dream-org/Dream-v0-Instruct-7B", "google/gemma-3-12b-it"),
)


class Correction(NamedTuple):
    name: str
    """Runs record it, so it never changes."""
    says: str
    """One sentence on what was wrong."""
    affects: Callable[[Values, Values], bool]
    """Of a row, and the whole results.json that holds it, made without this correction."""


def _left_auto(row: Values, results: Values) -> bool:
    conditions = results.get("arms", {}).get(row.get("arm"), {}).get("conditions", {})
    has_perplexity = row.get("ppl") is not None and results["config"]["judge"]["dtype"] == "auto"
    return has_perplexity or "auto" in conditions.values()


def _setting(results: Values, key: str) -> Any:
    found = results["config"]
    for name in key.split("."):
        found = found.get(name) if isinstance(found, dict) else None
    return found


def _dream_cut(row: Values, results: Values) -> bool:
    cut = _setting(results, "decoding.top_k") or _setting(results, "decoding.top_p") not in (None, 1)
    greedy = row.get("temperature") == 0 and row.get("decoding") not in ("random", "left_to_right")
    return bool(_setting(results, "decoding.sampler") == "dream" and cut and greedy)


def _own_files(results: Values) -> bool:
    """Whether the generator is other than a preset's own checkpoint."""
    return _setting(results, "model.path") not in PRESET_PATHS


def _several_adapters(row: Values, results: Values) -> bool:
    entries = _setting(results, "scenario.models") or ()
    return bool(_setting(results, "model.adapter")) or (row.get("scenario") == "custom" and len(entries) > 1)


def _not_as_published(row: Values, results: Values) -> bool:
    study, watermark = str(_setting(results, "experiment.name")), row.get("watermark")
    if study.startswith("attribution_"):
        return bool(_setting(results, "trainer.lora_rank")) and row.get("scenario") != "cma"
    weak_eth = watermark == "eth" and row.get("strength") == 2 and study != "watermark_strength"
    return study.startswith("watermark_") and (weak_eth or watermark in ("dmark", "gumbel"))


def _has_unscored(row: Values, results: Values) -> bool:
    """A pooled row has no count of its own, so its responses' row speaks for it."""
    pooled = [each for each in results["rows"] if each.get("arm") == row.get("arm")] if row.get("pooled") else []
    return any(each.get("n_unscored") or each.get("val/n_unscored") for each in (row, *pooled))


CORRECTIONS = [
    Correction(
        "intervals",
        "Its values stand, but its intervals came from resampling, and were too narrow at the edge of the sample: "
        "above all for a TPR whose threshold was estimated from few negatives.",
        lambda row, _: row["experiment"] != "speed" and any(k.endswith("_lo") and row[k] is not None for k in row),
    ),
    Correction(
        "auto dtype",
        "It does not record what an `auto` dtype became, so it is compared only with runs on a like device.",
        _left_auto,
    ),
    Correction(
        "padding",
        "Its scorer also read the tokens after each answer's end.",
        lambda row, _: row.get("attribution") in ("perplexity", "bag_of_tokens"),
    ),
    Correction(
        "grading",
        'An answer such as "A: C" was graded as A, and one that went on to a question of its own by that one.',
        lambda row, _: row.get("task") in ("mmlu", "gsm8k"),
    ),
    Correction(
        "dream cut",
        "Under greedy decoding, Dream's sampler ignored top-k and top-p when it ranked positions.",
        _dream_cut,
    ),
    Correction(
        "special tokens",
        "Special tokens without a named role, such as a chat template's headers, could appear in its answers.",
        lambda row, _: "temperature" in row and not str(row.get("model")).startswith(("tiny", "distilroberta")),
    ),
    Correction(
        "adapters",
        "If an adapter in the job saved embedding rows, they stayed in the base for the models after it.",
        _several_adapters,
    ),
    Correction(
        "own checkpoint",
        "Config keys that change LLaDA's or Dream's network were ignored, and under a WordPiece or sentencepiece "
        "tokenizer an answer lost the space after its prompt. It stands if the checkpoint has neither.",
        lambda row, results: "temperature" in row and _own_files(results),
    ),
    Correction(
        "own judge",
        "If the perplexity model's tokenizer puts a space before a text, it read one before every answer.",
        lambda row, results: row.get("ppl") is not None and _setting(results, "judge.path") not in PRESET_PATHS,
    ),
    Correction(
        "unspaced text",
        "If its texts are in a script without spaces, each counted as one word.",
        lambda row, _: (
            row.get("data") not in ("builtin", "c4", "gsm8k", "code_alpaca")
            and str(row.get("attack")).endswith(("_words", "paste"))
        ),
    ),
    Correction(
        "file of prompts",
        "A README in its folder, or a whole table without a suffix, may have been read as one prompt.",
        lambda _, results: _setting(results, "data.name") == "file" and not Path(_setting(results, "data.path")).suffix,
    ),
    Correction(
        "as published",
        "It is right for its settings, but the study departed from a paper: in eth's strength, dmark's order, "
        "gumbel's top-k, or the fine-tuning schedule.",
        _not_as_published,
    ),
    Correction(
        "task prompts",
        "It is right for its settings, but the study used OpenCompass's prompts, and dgMARK lm-evaluation-harness's.",
        lambda row, results: (
            _setting(results, "experiment.name") == "watermark_table2" and row.get("task") not in (None, "builtin")
        ),
    ),
    Correction(
        "unscored negatives",
        "If any of its unscored texts are negatives, they counted as rightly passed, which inflated every figure.",
        _has_unscored,
    ),
    Correction(
        "nominal thresholds",
        "Its analytic thresholds (from the test's p-value) held their FPR only on average over keys, so under its own "
        "key the FPR may have been far higher, and the TPR with it. Its AUC and calibrated rates stand.",
        lambda row, _: row.get("threshold_source") == "exact",
    ),
    Correction(
        "chat answers",
        "Its grader misread some answers, such as a boxed number with a separator, or code with a stray fence.",
        lambda row, _: row.get("task") is not None,
    ),
]


def lacking(row: Values, results: Values) -> list[Correction]:
    """The corrections that affect a row, and that the code which made it did not have."""
    had = results.get("provenance", {}).get("corrections", ())
    return [each for each in CORRECTIONS if each.name not in had and each.affects(row, results)]


def names(corrections: list[Correction]) -> str | None:
    return ", ".join(each.name for each in corrections) or None
