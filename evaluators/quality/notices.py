"""Degenerate results: texts whose figures look sound, and mean nothing."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tracemark.bench.execution.progress import notice
from tracemark.bench.generation import Generation
from tracemark.bench.models.codec import Codec

SOME = 0.1  # of the answers: enough to move a row's figures
UNREAD = 0.2  # of a prompt's characters
WORDLESS = 0.2  # letters and digits, as a share of an answer's visible characters
LOOPING = 0.6  # a share of distinct bigrams that fluent prose does not fall to
STUCK = 0.3  # and one that no single answer of maths or code falls to
ALIKE = 0.5  # of the watermarked answers
NO_CHOICE = 0.95  # of the tokens


def findings(generation: Generation, control: Generation | None = None) -> list[str]:
    """What is degenerate about these answers. `control` holds the unwatermarked ones for the same prompts."""
    return [
        *_unknown_tokens(generation),
        *answer_findings(generation.codec, generation.arrays["token_ids"].tolist()),
        *_no_choice(generation),
        *(_like_its_control(generation, control) if control else []),
    ]


def announced(subject: str, found: Sequence[str]) -> str | None:
    """A row's `notice`, which is logged too."""
    if found:
        notice(f"{subject}: {'; '.join(found)}")
    return "; ".join(found) or None


def answer_findings(codec: Codec, token_ids: Sequence[Sequence[int]]) -> list[str]:
    answers = [codec.answer_ids(row) for row in token_ids]
    visible = ["".join(codec.spell(answer).split()) for answer in answers]
    counts = {
        "are empty": visible.count(""),
        "hold hardly a letter or digit": sum(sum(map(str.isalnum, text)) < WORDLESS * len(text) for text in visible),
        "loop": count_looping(answers),
    }
    least = max(SOME * len(answers), 1)
    return [f"{count} of {len(answers)} answers {what}" for what, count in counts.items() if count >= least]


def count_bigrams(answers: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's distinct pairs of tokens, and all its pairs."""
    pairs = [list(pairwise(answer)) for answer in answers]
    return np.array([len(set(each)) for each in pairs]), np.array([len(each) for each in pairs])


def count_looping(answers: Sequence[Sequence[int]]) -> int:
    """How many repeat themselves. Where the answers as a whole do not, only those that are quite stuck count."""
    distinct, pairs = count_bigrams(answers)
    least_share = LOOPING if distinct.sum() < LOOPING * pairs.sum() else STUCK
    return int((distinct < least_share * pairs).sum())


def _unknown_tokens(generation: Generation) -> list[str]:
    """By characters, since a tokenizer may fuse a whole sentence into one unknown token."""
    codec, given = generation.codec, zip(generation.examples, generation.prompt_ids, strict=True)
    unknown, count = codec.tokenizer.unk_token_id, 0
    for prompt in (example.prompt for example, ids in given if unknown in ids):
        tokens = zip(codec.encode(prompt), codec.spans([prompt])[0], strict=True)
        unread = sum(stop - start for token, (start, stop) in tokens if token == unknown)
        if unread > UNREAD * len(prompt):
            count += 1
    return [f"{count} of {len(generation.examples)} prompts are largely unknown tokens"] if count else []


def _no_choice(generation: Generation) -> list[str]:
    """A drawn token whose probability reaches top-p was the only candidate, unless a temperature flattened it."""
    decoding = generation.settings["decoding"]
    if not decoding["top_p"] or not 0 < decoding["temperature"] <= 1:
        return []
    forced = (generation.arrays["token_logprob"] >= np.log(decoding["top_p"])).mean()
    found = f"top_p={decoding['top_p']:g} left one candidate for {forced:.0%} of the tokens, as greedy decoding would"
    return [found] if forced >= NO_CHOICE else []


def _like_its_control(watermarked: Generation, control: Generation) -> list[str]:
    plain = {example.id: text for example, text in zip(control.examples, control.texts, strict=True)}
    count = sum(
        plain.get(example.id) == text for example, text in zip(watermarked.examples, watermarked.texts, strict=True)
    )
    found = f"{count} of {len(watermarked.texts)} watermarked answers equal their unwatermarked control"
    return [found] if count >= ALIKE * len(watermarked.texts) else []
