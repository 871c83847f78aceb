"""The page of `detect --html`: what was tested, and then each text's verdict."""

from collections import Counter
from dataclasses import dataclass, field

from tracemark.bench.watermarks.detectors import Evidence
from tracemark.evaluators.figures.assets import asset
from tracemark.evaluators.figures.coloured_text import P_VALUE, facts, fragment, page, section

PAGE_TEXTS, PAGE_CHARACTERS = 500, 2_000_000
CAVEATS = {
    "flagged": "Unwatermarked text seldom has this much evidence. That does not prove who wrote it, or that a model "
    "wrote all of it: a watermarked passage can be quoted, and a watermark can be forged.",
    "passed": "This does not prove that a person wrote it. Short, edited or predictable text can lose its watermark, "
    "and text with another watermark or another key looks unwatermarked.",
    "unscored": "This says nothing either way.",
}
CONTROLS = """<form aria-label="Sort and filter" autocomplete="off">
<label>Show <select name="verdict"><option value="">all texts<option value="flagged">flagged
<option value="passed">not flagged<option value="unscored">not scored</select></label>
<label>Order <select name="order"><option value="file">as given<option value="strongest">strongest first
<option value="weakest">weakest first<option value="longest">most tokens scored</select></label>
<label>Find <input name="words" type="search"></label><output></output>
</form>"""


@dataclass
class VerdictPage:
    fpr: float
    test: dict[str, str]
    """How the texts were tested."""
    counts: Counter[str] = field(default_factory=Counter)
    sections: list[str] = field(default_factory=list)
    characters: int = 0

    @property
    def has_room(self) -> bool:
        return len(self.sections) < PAGE_TEXTS and self.characters < PAGE_CHARACTERS

    def show(self, verdict: str, evidence: Evidence | None, article: str, characters: int) -> None:
        p, tokens = (evidence.p_value, evidence.tokens_scored) if evidence else ("", "")
        self.sections.append(section(article, verdict=verdict, p=p, tokens=tokens, place=len(self.sections)))
        self.characters += characters

    def html(self) -> str:
        counts, total = self.counts, self.counts.total()
        by_chance = f"{self.fpr * (total - counts['unscored']):.3g}"
        named = {
            "Rule": f"A text is flagged if its p-value is at most {self.fpr:g}, the false-positive rate (FPR). "
            f"If none of these texts were watermarked, that rate would mean about {by_chance} false positives.",
            **self.test,
            "Not flagged": str(counts["passed"]),
            "Not scored": str(counts["unscored"]),
            **({"Shown below": f"the first {len(self.sections)}"} if len(self.sections) < total else {}),
        }
        head = f"<h1>{counts['flagged']} of {total} texts are flagged as watermarked</h1>{facts(named)}"
        return page(f"{head}<p>{P_VALUE}</p>{CONTROLS}{fragment(self.sections)}<script>{asset('evidence.js')}</script>")
