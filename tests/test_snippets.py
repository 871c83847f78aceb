"""Every snippet of the README and the tutorial runs, in the page's order, with tiny models in place of real ones."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.conftest import Run

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^ *```")
NOT_RUN = ("pip install", "make run", "make test", "make docs", ". .venv/bin/activate")
"""Installing, and make's targets: CI has done the one, and is running the other."""
TINY = """
# @package _global_
defaults: [tiny, _self_]
model:
  name: proxy
  recommended: # tiny's own default is greedy, under which some watermarks cannot work
    watermarked: {tokens: 128, temperature: 1.0, top_k: 50, repeat_penalty: 1.0, order: random, eos: ban}
"""
SUBSTITUTES = {
    r"\b(modernbert|distilroberta|llada)\b": "proxy",
    r"\bdata=c4\b": "data=builtin",
    "answerdotai/ModernBERT-base": "checkpoint",
}
SMALL = {
    "model": "proxy",
    "logger": "none",
    "data.limit": "6",
    "data.calibration_limit": "0",
    "human_texts": "0",
    "decoding.eos": "ban",
    "trainer.max_steps": "4",
    "trainer.learning_rate": "3e-2",
}
"""Set in every `tracemark run`."""


class Reader:
    """Follows a page: one Python session and one shell, in one folder."""

    def __init__(self, command, monkeypatch):
        self.command, self.monkeypatch = command, monkeypatch
        self.names = {}
        self.replies = {}
        """Of each subcommand's last call."""

    def follow(self, page):
        for _, language, snippet in FENCE.findall(page):
            for real, tiny in SUBSTITUTES.items():
                snippet = re.sub(real, tiny, snippet)
            if language == "python":
                exec(snippet, self.names)
            elif language == "bash":
                for line in snippet.replace("\\\n", " ").splitlines():
                    self.shell(line)
            else:
                assert language == "text", f"say which language this is, or `text` for output: {snippet}"

    def shell(self, line):
        words = shlex.split(line, comments=True)
        if not words or line.startswith(NOT_RUN):
            assert not {"&&", ";", "||", "|"} & set(words), f"give each command a line of its own: {line}"
            return
        if words[0] == "cd":
            self.monkeypatch.chdir(words[1])
        elif words[0] == "export":
            self.monkeypatch.setenv(*words[1].split("=", 1))
        elif "tracemark" in words:
            start = words.index("tracemark")
            with pytest.MonkeyPatch.context() as patch:
                for variable in words[:start]:
                    patch.setenv(*variable.split("=", 1))
                self.tracemark(*words[start + 1 :])
        else:
            subprocess.run(["bash", "-ec", line], check=True, stdin=subprocess.DEVNULL, timeout=60)

    def tracemark(self, name, *arguments):
        if name == "run":
            kept = [each for each in arguments if each.partition("=")[0] not in SMALL]
            arguments = [*kept, *map("=".join, SMALL.items())]
        if name == "report":
            arguments = [*arguments, "--no-figures"]  # they take seconds, and the report's own tests draw them
        reply = self.replies[name] = self.command(name, *arguments)
        assert reply.code == 0, f"tracemark {name} {' '.join(arguments)}\n{reply.err}"


@pytest.fixture
def reader(command, monkeypatch, tmp_path, no_key, tiny):
    (tmp_path / "checkpoint").symlink_to(tiny.folder())
    (tmp_path / "conf" / "model").mkdir(parents=True)
    (tmp_path / "conf" / "model" / "proxy.yaml").write_text(TINY.lstrip())
    monkeypatch.setenv("TRACEMARK_CONF", str(tmp_path / "conf"))
    return Reader(command, monkeypatch)


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_readme(reader, tmp_path):
    reader.follow(page("README.md"))
    assert reader.names["result"].watermarked
    assert "from 4 runs; 0 jobs failed" in reader.replies["report"].out
    assert [(line["status"], line["watermarked"]) for line in reader.replies["detect"].lines] == [("ok", False)]


def test_the_tutorial(reader, tmp_path):
    reader.follow(page("docs/tutorial.md"))
    assert [reader.names[name].watermarked for name in ("detection", "after_edit", "wrong_key")] == [True, True, False]

    rows = [Run(tmp_path / f"outputs/watermarks/{job}").rows[0] for job in range(4)]
    auc = {(row["watermark"], row["attack"]): row["auc"] for row in rows}
    assert auc["dgmark", "delete"] < auc["dgmark", "none"] == 1 == auc["eth", "delete"]
    for path in re.findall(r"`(outputs/\S+)`", page("docs/tutorial.md")):
        assert (tmp_path / path).is_file()

    assert "bag_of_tokens" in (tmp_path / "outputs/attribution/report/leaderboard.csv").read_text(encoding="utf-8")
    named = [line["model"] for line in reader.replies["attribute"].lines]
    assert named.count("early") > len(named) / 2


@pytest.mark.parametrize(
    "snippet",
    ["```bash\ntracemark run --no-such-flag\n```", "```\nuntested\n```", "```bash\nmake run && tracemark store\n```"],
)
def test_a_snippet_that_fails_or_would_go_untested_is_caught(reader, snippet):
    with pytest.raises((AssertionError, SystemExit)):
        reader.follow(snippet)
