"""Prompts that need no download. None of this is human text, or a sample of a public set."""

from functools import cache
from importlib.resources import files
from typing import Literal

import numpy as np

from tracemark.bench.data.base import Data, Example, PromptSet
from tracemark.bench.data.public import named
from tracemark.bench.hashing import generator

PROBLEMS = 12_000
NAMES = (
    "Ana",
    "Ben",
    "Chen",
    "Dev",
    "Eva",
    "Femi",
    "Gus",
    "Hana",
    "Ivan",
    "Jo",
    "Kai",
    "Lena",
    "Omar",
    "Rosa",
)
THINGS = ("apples", "books", "cards", "coins", "eggs", "nails", "pens", "plums", "seeds", "shells", "stamps")


class BuiltinPrompts(Data):
    """Prompts that need no download. None of them is human text."""

    subset: Literal["problems", "prose"] = "problems"
    """Generated word problems, or 80 model-written openings."""

    def read(self) -> PromptSet:
        if self.subset == "problems":
            return PromptSet(word_problems(), "builtin: word problems generated from templates", "model")
        lines = (files("tracemark.bench.data") / "prose.txt").read_text(encoding="utf-8").splitlines()
        examples = tuple(named("prose", line, "") for line in lines if not line.startswith("#"))
        return PromptSet(examples, "builtin: model-written prose prompts", "model", prose=True)


@cache
def word_problems() -> tuple[Example, ...]:
    """Worked answers in GSM8K's format: calculator notes in <<…>>, and the result after ####."""
    stream = generator("builtin problems")
    return tuple(named("problem", *_problem(stream)) for _ in range(PROBLEMS))


def _problem(stream: np.random.Generator) -> tuple[str, str]:
    name, things = NAMES[stream.integers(len(NAMES))], THINGS[stream.integers(len(THINGS))]
    a, b, k = (int(n) for n in stream.integers([12, 2, 2], [60, 12, 9]))
    shapes = [
        (
            f"{name} has {a} {things} and buys {b} more. How many are there now?",
            f"{name} now has {_work(a, '+', b)} {things}.\n#### {a + b}",
        ),
        (
            f"{name} had {a} {things} and gave {b} away. How many are left?",
            f"There are {_work(a, '-', b)} {things} left.\n#### {a - b}",
        ),
        (
            f"{name} packs {k} boxes of {b} {things}. How many {things} is that?",
            f"The boxes hold {_work(k, '*', b)} {things}.\n#### {k * b}",
        ),
        (
            f"{name} shares {k * b} {things} among {k} friends. How many does each get?",
            f"Each friend gets {_work(k * b, '/', k)} {things}.\n#### {b}",
        ),
        (
            f"{name} has {a} {things} and finds {b} a day for {k} days. How many in all?",
            f"{name} finds {_work(b, '*', k)} {things}.\nThat makes {_work(a, '+', b * k)}.\n#### {a + b * k}",
        ),
        (
            f"{name} loses {b} of {a} {things} and sells the rest at ${k} each. How much is earned?",
            f"{name} sells {_work(a, '-', b)} {things}.\nThey earn {_work(a - b, '*', k)} dollars.\n#### {(a - b) * k}",
        ),
    ]
    return shapes[stream.integers(len(shapes))]


def _work(left: int, sign: str, right: int) -> str:
    result = {"+": left + right, "-": left - right, "*": left * right, "/": left // right}[sign]
    return f"{left} {sign} {right} = <<{left}{sign}{right}={result}>>{result}"
