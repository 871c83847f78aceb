"""Answers as chat models write them. The texts are model-written."""

import json
from fractions import Fraction

import pytest

from bench.data.base import Example
from evaluators.tasks.humaneval import HumanEval
from evaluators.tasks.letters import chosen_letter
from evaluators.tasks.numbers import final_number

END = "<|eot_id|><|endoftext|><|endoftext|>"

NUMBERS = {
    r"\boxed{12\,500}": 12500,
    r"\boxed{1,\!250}": 1250,
    r"\boxed{\frac{72}{2}}": 36,
    r"\boxed{36} apples, as 1 box = 9": 36,
    r"\boxed{12 500}": 12500,
    r"\boxed{1, \! 250 \text{ (dollars)}}": 1250,
    r"\boxed{\color{red}{\frac{\frac{72}{2}}{2}}}": 18,
    r"\boxed{\frac{1}{2}} or \boxed{0.5}": Fraction(1, 2),
    r"\boxed 18 in 2 days": 18,
    "The answer is 18!": 18,
    "The answer is 1/2 of 36, which is 18.": 18,
    r"\boxed{\$1{,}234{,}567.50}": Fraction("1234567.5"),
    r"\boxed{\dfrac{1,000}{8}}": 125,
    r"\boxed{\frac{1{,}000}{8}}": 125,
    r"\boxed{-\tfrac12}": Fraction(-1, 2),
    r"\boxed{2\frac{1}{2}}": Fraction(5, 2),
    r"\boxed{2½}": Fraction(5, 2),
    r"\boxed{\frac{70 + 2}{2}}": 36,
    r"\boxed{\textbf{18}}": 18,
    r"\boxed{\text{\$}18}": 18,
    r"\boxed{36 \text{ cm}^2}": 36,
    r"\boxed{36\,\mathrm{km/h}}": 36,
    r"\boxed{90^\circ}": 90,
    r"\boxed{60\%}": 60,
    r"\boxed{x = 4 \times 9 = 36}": 36,
    r"\boxed{1.5 \times 10^{3}}": 1500,
    r"\boxed{1.5 \text{ million}}": 1500000,
    r"\boxed{3 \text{ dozen}}": 3,
    r"\boxed{\text{five}}": 5,
    r"\boxed{\text{The answer is } 18}": 18,
    r"\boxed{2:00 pm}": 2,
    r"\boxed {18}.": 18,
    r"First \boxed{9} eggs, and so \boxed{18} dollars for 2": 18,
    r"\boxed{5}. Wait, that is wrong. The answer is 6.": 6,
    r"\boxed{36}. To see that the answer is right, divide by 4 to get 9": 36,
    "\\boxed{243}\n<answer>\n\\boxed{...}\n</answer>": 243,
    "<answer>\n\\boxed{78\n</answer>" + END: 78,
    "<answer>\n\\boxed{45\\text{ minutes>" + END: 45,
    "<answer>18 eggs for 2 days</answer> 7": 18,
    "<answer>\n1. She has 9.\n2. Twice that is 18.\n</answer>": 18,
    "<think>The answer is 7</think>She makes 18.": 18,
    "She makes 18." + END + "The answer is 7": 18,
    "She makes 18.<|im_end|>\n<|im_start|>user\nAnd for 3?": 18,
    "The answer is 36 apples, as 1 box = 9": 36,
    "The answer is 18 (9 * 2 = 18 for 1 day).": 18,
    "The answer is 9 eggs * $2 = $18.": 18,
    "The final answer is:\n\n$\\frac{72}{2}$ for 4 boxes": 36,
    "**Final Answer:** $18\n\nCheck: 18 / 2 = 9": 18,
    "**Answer:** 18 dollars for 9 eggs": 18,
    "Answer: 16 - 7 = 9 eggs.\nShe makes 9 * 2 = 18 dollars.": 18,
    "#### 1. Count the eggs\nThere are 9.\n#### 2. Sell them\nShe makes 18.": 18,
    "#### Step 2: Sell\nShe makes 18.": 18,
    "#### 18\nThat took 2 steps.": 18,
    "She makes **$18** in 2 days.": 18,
    "**Step 3:** she makes 18": 18,
    "**3. Total:** 18": 18,
    "It is 20, not 18.": 20,
    r"So it is \(\frac{72}{2}\).": 36,
    "The area is 36 m^2.": 36,
    "The area is 36 m².": 36,
    "The answer is １８": 18,
}
NOT_ONE_NUMBER = [
    r"\boxed{5 or 6}",
    r"\boxed{86, 42}",
    r"\boxed{5} or \boxed{6}",
    r"\boxed{5} or 6",
    r"\boxed{4}, \boxed{5}, and \boxed{6}",
    "The answer is 5-6 days.",
    r"\boxed{2 \text{ hours } 30 \text{ minutes}}",
    r"\boxed{2:30}",
    r"\boxed{\sqrt{36}}",
    r"\boxed{36\pi}",
    r"\boxed{0.\overline{3}}",
    r"\boxed{36x}",
    r"\boxed{x > 36}",
    r"\boxed{\text{more than } 36}",
    r"\boxed{5!}",
    r"\boxed{\frac{1}{0}}",
    r"\boxed{9^{9^{9}}}",
    r"There are 18. \boxed{\text{impossible}}",
    "There are 18. <answer>I cannot tell</answer>",
    "The answer is 5 or 6.",
    "The answer is 5, 6, 7",
    "The answer is 5 apples, or maybe 6.",
    "The answer is either 5 or 6.",
    "The answer is between 5 and 6.",
    "The answer is 2 hours and 30 minutes.",
    "The answer is not 18.",
    "She makes 9 * 2",
    "She makes 18 +",
    "9" * 5000,
    END,
]
LETTERS = {
    "B" + END: "B",
    "b": "B",
    "option b": "B",
    "**B.** Vitamin C": "B",
    "B) Both A and C": "B",
    "The correct answer is **(C)**.": "C",
    "The correct answer is:\n\nD. 12": "D",
    "The answer is c.": "C",
    r"$\boxed{\text{C}}$": "C",
    "<reasoning>A fails, and so does B.</reasoning>\n<answer>\nC\n</answer>": "C",
    "<think>The answer is A.</think>D": "D",
    "The answer is A. No, wait: the answer is B.": "B",
    "The answer is B.\n\nAnswer C is wrong, and option D is too.": "B",
    "The answer is B, and C is wrong.": "B",
    "Option A is incorrect. Option C is correct.": "C",
    "A is wrong, so I choose D.": "D",
    "Vitamin C prevents scurvy, so the best option is B.": "B",
    "A. 1\nB. 2\nC. 3\nD. 4\n\nAnswer: C": "C",
    "A. 1: incorrect\nB. 2: correct\nC. 3: not correct": "B",
    "B\n\nExplanation:\nA. is too small\nC. is too large": "B",
    "The answer is E.": "E",
    "A. 1\nB. 2\nC. 3\nD. 4": None,
    "A, B, C, D": None,
    "A or B": None,
    "A/B": None,
    "B C D": None,
    "The answer is A or C.": None,
    r"\boxed{A} or \boxed{C}": None,
    "Not A.": None,
    "The answer is not B.": None,
    "The answer is a prime.": None,
    "The answer is A Tale of Two Cities": None,
    "Vitamin C.": None,
    "B cells": None,
    "Washington, D.C.": None,
    "C++": None,
}


@pytest.mark.parametrize("text", NUMBERS)
def test_a_number_is_read_as_it_was_meant(text):
    assert final_number(text) == NUMBERS[text]


@pytest.mark.parametrize("text", NOT_ONE_NUMBER, ids=lambda text: text[:60])
def test_no_number_is_picked_out_of_a_hedge_or_of_another_value(text):
    assert final_number(text) is None


@pytest.mark.parametrize("text", LETTERS)
def test_a_letter_is_read_as_it_was_meant(text):
    assert chosen_letter(text) == LETTERS[text]


STUB = 'def four():\n    return 4\n\n\ndef double(x):\n    """Twice x."""\n'
PROBLEM = Example("p", STUB, json.dumps([STUB, "double", "def check(f):\n    assert f(2) == four()"]))
RIGHT, WRONG = "def double(x):\n    return 2 * x\n", "def double(x):\n    return x\n"
HELPER, USER = "def twice(x):\n    return 2 * x\n", "def double(x):\n    return twice(x)\n"


def fenced(code):
    return f"```python\n{code}```\n"


RIGHT_PROGRAMS = [
    f"{RIGHT}```\nThis doubles x, as in:\n```python\ndouble(2)\n```",
    f"```python\n{RIGHT}\nprint(double(",
    f"{fenced(HELPER)}Now we can use it (like so:\n{fenced(USER)}",
    f"{fenced(USER)}It needs a helper.\n{fenced(HELPER)}",
    f"{fenced('import math' + chr(10))}Then:\n```py\ndef double(x):\n    return math.floor(2 * x)```",
    RIGHT.rstrip() + END,
    f"<reasoning>\n{WRONG}is too small.\n</reasoning>\n<answer>{RIGHT}</answer>{END}",
    f"{fenced(WRONG)}That has a bug. Corrected:\n{fenced(RIGHT)}",
    f"{fenced(RIGHT)}Or:\n```python\ndef double(x):\n    total = x",
    f"{fenced(RIGHT)}This completes:\n{fenced(STUB)}",
    f"```python\n{RIGHT}\nassert double(2) == 5\nx = int(input())\nif __name__ == '__main__':\n    exit()\n```",
    f"{fenced(RIGHT)}Test it:\n```python\nimport pytest\nfrom solution import double\n```\n```\n>>> double(2)\n4\n```",
    "1. The code:\n   ```python\n   def double(x):\n       return 2 * x\n   ```\n2. Done.",
    'def double(x):\n    """As in\n```\ndouble(1)\n```\n    """\n    return 2 * x',
    "from functools import *\nT = {\n1: 2}\nfor i in (2, 3):\n T[i] = 2 * i\n@cache\ndef double(x):\n  return T[x]",
    "double = lambda x: 2 * x",
    "    return 2 * x\n```\nThis doubles x." + END,
    "    return 2 * x\n\nprint(double(",
    f"    return twice(x)\n\n\n{HELPER}",
    "y = 2 * x\n    return y",
    "(x := 2 * x)\n    return x",
    "y = 2 * x\nreturn y\n\nThat doubles it.",
    "Here is the body:\n\n    return 2 * x\n\nIt doubles x.",
    "Here is the body:\n```python\n# twice\nif x:\n    return 2 * x\nreturn 0\n```",
]
WRONG_PROGRAMS = [
    f"{fenced(RIGHT)}No, I meant:\n{fenced(WRONG)}",
    f"<think>\n{RIGHT}</think>\n{WRONG}",
    f"{WRONG}{END}\n{RIGHT}",
    f"{WRONG}\ndef four():\n    return 2\n",
    "def double(x):\n    if x == 2:\n        return 4\n    return max(",
    "def double(x):\n    return twice(x)\n",
    "def doubled(x):\n    return 2 * x\n",
    f"{WRONG}\nimport os; os._exit(0)",
    "I cannot do that.",
    "\0" + "(" * 5000,
]


def test_a_right_function_passes_in_any_wrapping_and_a_wrong_one_in_none(workspace, isolation):
    answers = RIGHT_PROGRAMS + WRONG_PROGRAMS
    verdicts = HumanEval(name="humaneval", prompt="").grade(workspace, [PROBLEM] * len(answers), answers)
    assert [answer for answer, verdict in zip(answers, verdicts, strict=True) if verdict == "correct"] == RIGHT_PROGRAMS
