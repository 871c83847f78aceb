"""What the program shows is in the field's words."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from tracemark.evaluators.results.tables import print_rows

ROOT = Path(__file__).parents[1]
FOLDERS = ("bench", "trainers", "evaluators", "tracemark/api", "tracemark/commands")
JARGON = re.compile(
    r"""\b (?<![.=/<`-]) (?:  # outside a key, a path, a tag or code
        (?:un)?marked | (?:a|no|its|own|the)[ ]marks? | judges? | arms? | stand-ins? | boards? | the[ ]law
        | false[ ]alarms? | established | committed | exact[ ](?:mode|decoding|threshold) | over[ ]the[ ]words
    ) (?![\w=/`-] | \.\w)""",
    re.VERBOSE,
)
ALLOWED = ("own judge", "judge (perplexity)")  # names and notes that runs have stored


def phrases(file: Path) -> Iterator[str]:
    """Its strings of several words, but for docstrings. A single word is a key or a stored value."""
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and node not in docstrings and " " in str(node.value):
            yield str(node.value).lower()


def test_no_message_uses_our_own_jargon():
    files = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*.py")]
    suspects = [
        file for file in files if JARGON.search(file.read_text(encoding="utf-8").lower())
    ]  # parsing all is slow
    found = [
        f"{file.relative_to(ROOT)}: {phrase}"
        for file in suspects
        for phrase in phrases(file)
        if JARGON.search(phrase) and not any(each in phrase for each in ALLOWED)
    ]
    assert files and found == []


def test_the_terminal_shows_stored_values_as_words(capsys):
    shared = {"experiment": "watermark", "mode": "exact", "detector": "exact", "auc": 0.9}
    print_rows([shared | {"negatives": "unmarked"}, shared | {"negatives": "human"}])
    shown = capsys.readouterr().out
    assert "(mode: uncached, detector: exact test)" in shown
    assert "unwatermarked" in shown and "unmarked" not in shown
