"""The public prompt sets, from their publishers or from the folder that TRACEMARK_DATA names."""

import os
import re
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from tracemark.bench.data.base import Data, Example, PromptSet, head_of
from tracemark.bench.data.kept_rows import Published, Rows
from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.hashing import digest

TAGGED_INSTRUCTION = (
    "Solve the problem. Put your working between <reasoning> and </reasoning>, "
    "then the result between <answer> and </answer>.\n\n"
)
WATERBENCH_FILES = (
    "https://raw.githubusercontent.com/THU-KEG/WaterBench/5fd5b2b40d007913d3241577d9310cf01c90529a/data/WaterBench"
)
WATERBENCH = {
    "longform_qa": ("2-1", "question within 300 words:"),
    "finance_qa": ("2-2", "question with financial knowledge within 300 words:"),
    "alpacafarm": ("5-1", "instruction: "),
}
"""Each subset's number in WaterBench, and the end of its instruction."""


def load_rows(
    file: str, fields: tuple[str, ...], repo: str, config: str | None, split: str, first: int | None = None
) -> tuple[Rows, str]:
    """The rows' fields, and where they came from. `first` reads only that many rows.

    `repo` is a hub id, or the address of a JSON Lines file.
    """
    folder = os.environ.get("TRACEMARK_DATA")
    if not folder:
        name = f"{repo}, {config}" if config else repo
        source = repo if "://" in repo else f"hub: {name} ({split})"
        return Published(repo, config, split, fields, _fetching(file)).rows(first), source
    path = Path(folder).expanduser().resolve() / f"{file}.jsonl.gz"
    if not path.is_file():
        raise TracemarkError(f"TRACEMARK_DATA has no {path.name} (looked in {path.parent}). Add it, or unset it")
    return _load(str(path), fields, first), f"TRACEMARK_DATA: {path.name}"


def _fetching(file: str) -> tuple[str, ...]:
    """Overrides for `tracemark download` that name this set and no model."""
    name = file.partition("-")[0]
    if name in ("mmlu", "humaneval") or file == "gsm8k-test":
        return "experiment=tasks", "model=tiny", f"task={name}"
    return "experiment=generate", "model=tiny", f"data={name}"


@cache
def _load(file: str, fields: tuple[str, ...], first: int | None) -> Rows:
    from datasets import load_dataset

    try:
        rows = load_dataset("json", data_files=file, split="train", streaming=first is not None)
        return [tuple(row[field] for field in fields) for row in (rows.take(first) if first else rows)]
    except Exception as error:  # `datasets` passes on the errors of whatever lies beneath it
        fix = f"It needs the fields {', '.join(fields)}"
        raise TracemarkError(f"cannot load {file}: {first_line(error)}. {fix}") from error


def named(source: str, prompt: str, answer: str) -> Example:
    """An id made from the prompt, so that it is the same in every copy of the set."""
    return Example(f"{source}-{digest(prompt)[:12]}", prompt, answer)


class GSM8K(Data):
    """GSM8K's training split of maths problems. Its test split is left for task accuracy."""

    tagged: bool = False
    """Ask for `<reasoning>` and `<answer>` sections and train on them, as "Every Step Counts" does."""
    instruction: str | None = None
    """Put before each question. None is our own wording where `tagged`, and else nothing."""

    def read(self) -> PromptSet:
        rows, source = load_rows("gsm8k-train", ("question", "answer"), "openai/gsm8k", "main", "train")
        examples = (named("gsm8k", question, _tag(answer) if self.tagged else answer) for question, answer in rows)
        own = TAGGED_INSTRUCTION if self.tagged else ""
        instruction = own if self.instruction is None else self.instruction
        return PromptSet(tuple(examples), source, "human", instruction=instruction)


def _tag(answer: str) -> str:
    reasoning, _, result = answer.rpartition("####")
    return f"<reasoning>\n{reasoning.strip()}\n</reasoning>\n<answer>\n{result.strip()}\n</answer>"


class CodeAlpaca(Data):
    """CodeAlpaca's programming instructions, whose outputs a language model wrote. Rows without one are dropped."""

    def read(self) -> PromptSet:
        fields = ("instruction", "input", "output")
        rows, source = load_rows("code_alpaca", fields, "sahil2801/CodeAlpaca-20k", None, "train")
        examples = (
            named("code_alpaca", f"{task}\n\n{given}" if given else task, output)
            for task, given, output in rows
            if output.strip()
        )
        return PromptSet(tuple(examples), source, "model")


class C4(Data):
    """Web pages from C4. The prompt is a page's opening, and the answer is how the page goes on."""

    subset: Literal["realnewslike", "en"] = "realnewslike"
    """News-like pages, or English pages of any kind."""
    pages: PositiveInt = 2000
    """How many pages are read, from the start of the validation split."""
    prompt_characters: PositiveInt = 300
    """How much of a page is its prompt."""

    def read(self) -> PromptSet:
        rows, source = load_rows(f"c4-{self.subset}", ("text",), "allenai/c4", self.subset, "validation", self.pages)
        return PromptSet(_opened(tuple(rows), self.prompt_characters), source, "human", prose=True)


@lru_cache(maxsize=2)  # a study's points share them
def _opened(pages: tuple[tuple[str], ...], characters: int) -> tuple[Example, ...]:
    openings = ((head_of(text, characters), text) for (text,) in pages)
    return tuple(named("c4", prompt, text[len(prompt) :]) for prompt, text in openings)


class WaterBench(Data):
    """The long-answer subsets of WaterBench (arXiv 2311.07138), under its own instructions.

    People wrote the answers of the two QA subsets, and a language model AlpacaFarm's.
    """

    subset: Literal["all", "longform_qa", "finance_qa", "alpacafarm"] = "all"
    """The two QA subsets have 200 questions each, and `alpacafarm` has 805."""

    def read(self) -> PromptSet:
        examples, sources = [], []
        for name in WATERBENCH if self.subset == "all" else [self.subset]:
            number, request = WATERBENCH[name]
            address = f"{WATERBENCH_FILES}/{number}_{name}.jsonl"
            rows, source = load_rows(f"waterbench-{name}", ("context", "input", "outputs"), address, None, "train")
            instruction = f"You are a helpful assistant, please answer the following {request}\n"
            for context, given, outputs in rows:
                example = named(name, f"{context or ''}\n{given or ''}", outputs[0] if outputs else "")
                examples.append(replace(example, instruction=instruction))
            sources.append(source)
        if self.subset == "all":
            return PromptSet(tuple(examples), "; ".join(sources), "unknown")
        return PromptSet(tuple(examples), sources[0], "model" if self.subset == "alpacafarm" else "human")


class WritingPrompts(Data):
    """The story prompts of WritingPrompts' validation split, without their stories."""

    rows: PositiveInt = 2000
    """How many prompts are read, from the start of the split."""

    def read(self) -> PromptSet:
        rows, source = load_rows(
            "writingprompts", ("prompt",), "euclaise/writingprompts", None, "validation", self.rows
        )
        return PromptSet(tuple(named("writingprompts", _as_posted(prompt or ""), "") for (prompt,) in rows), source)


def _as_posted(prompt: str) -> str:
    """Without the forum's tag, such as [ WP ], and the spaces that the set's tokeniser put around punctuation."""
    prompt = re.sub(r"^\s*\[\s*(?:[A-Z]{2}(?:/[A-Z]{2})*|Writing Prompt)\s*\]", "", prompt, flags=re.IGNORECASE)
    prompt = re.sub(r"`` ?| ?''", '"', prompt)
    return re.sub(r" (?=[,.;:!?)%](?!\w)|(?:n't|'(?:s|m|d|re|ve|ll))\b)|(?<=[($]) ", "", prompt).strip()
