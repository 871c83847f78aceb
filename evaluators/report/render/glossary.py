"""The signs and terms of a report, each explained where it appears."""

import re
from collections.abc import Iterable

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.table import Table
from tracemark.evaluators.results.meanings import MEANINGS, meaning
from tracemark.evaluators.results.wording import value_word

Terms = dict[str, str]
SIGNS = {
    "[": "Brackets are 95% intervals.",
    "±": "± is the longer side of a 95% interval.",
    "–": "A dash stands for a figure that was not measured, or that has too few samples.",
    "≈": "≈ means that the difference is not statistically significant. Beside a rank, it is the one from first place.",
}
BOLD = "The best figure is bold, and so is any that is not significantly worse."
CONTROLS = "The controls come last, and are not ranked."
COUNTS = "The column n counts a row's positives + negatives, or else its texts."
TERMS = {  # by name: a pattern for where it appears, and its meaning
    "TPR": ("TPR|true-positive", "True-positive rate: the share of positives that are detected. TPR at 1% is that "
            "share when the threshold is set for a false-positive rate of 1%."),
    "FPR": ("FPR|TPR at|false-positive", "False-positive rate: the share of negatives that are wrongly detected."),
    "FPR reached": ("FPR reached", "The false-positive rate on the test negatives, at the threshold that was set for "
                    "1%."),
    "AUC": ("AUC", "Area under the ROC curve: the chance that a positive scores higher than a negative. Guessing "
            "gives 0.5, and a perfect method gives 1."),
    "ROC curve": (r"\bROC\b", "The true-positive rate against the false-positive rate, as the threshold moves."),
    "positives": ("positives|TPR", "Texts that should be detected: the watermarked ones or, in attribution, the first "
                  "candidate model's responses. A count such as 32+64 means 32 positives and 64 negatives."),
    "negatives": ("negatives|TPR", "Texts that should not be detected: the model's unwatermarked answers or human "
                  "texts or, in attribution, the other candidate model's responses."),
    "accuracy": (r"(?<!task )(?<!bit )\baccuracy", "The mean of the shares of positives and of negatives that are "
                 "classified rightly. Its threshold is the one that was most accurate on separate calibration prompts, "
                 "or on the test data in a paper's table and where the title says so. With more than two candidates, "
                 "it is the share of responses whose own model has the highest score."),
    "analytic threshold": ("analytic|own threshold", "A threshold that comes from the detector's p-value, and is not "
                           "measured on any texts."),
    "calibrated threshold": ("calibrated|own threshold", "A threshold that is measured on separate negatives, which "
                             "are not used for testing."),
    "z > 4": ("z > 4", "The papers' own threshold for detection: a z-score above 4."),
    "p-value": (r"p-value|\bp = ", "The chance that an unwatermarked text shows at least as much evidence."),
    "statistically significant": ("significant", "Said of a difference whose 95% interval excludes 0. The methods "
                                  "are compared prompt by prompt, and must differ on at least six prompts. The "
                                  "interval also allows for the variation between keys and between trained models."),
    "margin": (r"\bmargin\b|\bover (text-only )?baseline", "How much better one method's figure is than another's. "
               "The margin over next is over the next method in rank among those shown."),
    "Holm's correction": ("Holm", "It makes each test stricter, so that the chance of any false finding among a "
                          "table's tests stays at 5%."),
    "control": (r"\bcontrols?\b", "A row for comparison, which is not ranked: the unwatermarked answers, the "
                "text-only baseline, or a model against itself."),
    "key": (r"\bkeys?\b", "The secret that a watermark and its detector share. A study can use several in turn."),
    "worst key": ("worst key", "The worst figure under any one of the keys."),
    "seed": (r"\bseeds?\b", "The number that fixes a run's randomness. Runs that differ only in it are averaged."),
    "strength": (r"\bstrengths?\b", "The setting that makes a watermark easier to detect, at a cost in text quality. "
                 "Each watermark has its own units."),
    "distortion-free": ("distortion-free", "On average over keys, the watermark leaves the distribution of the text "
                        "unchanged."),
    "length": (r"in blocks of|\bt\d+_b\d+", "An answer has a fixed number of tokens, and is decoded one block of "
               "positions after another. The short form t64_b16 means 64 tokens in blocks of 16."),
    "greedy decoding": ("greedy", "Always taking the likeliest token, which is temperature 0."),
    "cache": (r"(dual|prefix) cache", "Fast-dLLM's reuse of earlier steps' work. It is faster than uncached "
              "decoding, and changes the text a little."),
    "uncached": (r"uncached|(dual|prefix) cache", "Decoding that gives the published samplers' tokens, with no "
                 "approximate cache. Its config value is mode=exact."),
    "parallel decoding": (r"threshold 0\.\d", "A title's threshold, such as 0.9, is a confidence. Each step unmasks "
                          "all the positions that reach it, which is faster and changes the text."),
    "clean": (r"\bclean\b", "With no attack."),
    "CMA": (r"\bcma\b", "Cross-model attribution: telling two model families apart."),
    "IRA": (r"\bira\b", "Independent-run attribution: telling apart two fine-tunings of one model by one recipe."),
    "CCA": (r"\bcca\b", "Cross-checkpoint attribution: telling apart two checkpoints of one fine-tuning."),
    "feature × scorer": (r"[a-z] × [a-z]", "An attribution method is named by the feature that it extracts from the "
                        "record of decoding, and then by the scorer that compares the candidate models."),
    "candidate": ("attribut", "One of the models that may have written a response. After a model's name, R is the "
                  "reference fine-tuning, I an independent one, C an earlier checkpoint and Q a quantised copy."),
    "access": (r"\baccess\b", "What a method may see: only the text; the history of when each position was unmasked; "
               "the model's confidence too; its drafts; or, for replay, the candidate models' weights. Methods are "
               "ranked together only if their access is equal."),
    "text-only baseline": ("bag_of_tokens|text-only", "A control that sees only the text. A method that does not beat "
                           "it has not shown that the record of decoding helps."),
    "model against itself": ("against itself", "A control in which both candidates are the same model, so its AUC "
                             "should be 0.5. It splits the prompts between them, and so has half as many responses."),
    "perplexity": ("perplexity", "How unlikely a separate language model finds the texts. Lower is better. The "
                   "perplexity ratio divides it by that of the unwatermarked answers, so 1 means no cost."),
    "budget": ("budget|within (a KL|[0-9])", "The most text quality that a watermark may cost. Each watermark is "
               "tried at several strengths, and its curve of TPR against cost is read at the budget."),
    "KL divergence": (r"\bKL\b", "How far the watermark moves each token's distribution from the unwatermarked one, "
                      "in nats (units of natural logarithm) for each token. 0 means no change."),
    "entropy": (r"\bentropy", "How much choice the unwatermarked sampler has for each token, in nats. With less "
                "choice there is less room for a watermark."),
    "message": (r"\bmessages?\b", "A number that a multi-bit watermark carries, and that its detector reads back."),
    "bit accuracy": ("bit accuracy", "The share of a message's bits that the detector reads rightly. Guessing gives "
                     "0.5."),
    "exact recovery": ("exact recovery", "The share of texts whose whole message the detector reads rightly."),
    "span overlap": ("span overlap", "How well the span that the detector reports matches the span that really is "
                     "watermarked, from 0 to 1."),
    "distinct bigrams": ("bigrams", "The share of a text's adjacent pairs of tokens that are distinct. A text that "
                         "repeats itself has fewer."),
    "loops": (r"\bloop(s|ing)?\b", "An answer loops when it repeats the same words again and again."),
    "self-BLEU": ("self.bleu", "How alike several answers to one prompt are. Lower means more varied answers."),
    "rating": (r"\brating\b", "The grade that another language model gives each answer (LLM-as-a-judge)."),
    "meaning kept": ("meaning kept", "How alike a sentence encoder finds a text and its attacked form, up to 1."),
    "tokens for 90%": ("tokens for 90", "The fewest first tokens of the unattacked texts that give a TPR of 90% at "
                       "an FPR of 1%. It is “not reached” if no length gives that."),
}  # fmt: skip


def legend(table: Table) -> str:
    """Of the signs that it uses."""
    cells = [cell for column in range(len(table.header)) for cell in table.cells_in(column)]
    used = {sign for cell in cells for sign in (cell.text, cell.bounds[:1], cell.sign)}
    said = [COUNTS] if table.entries and "n" in table.header else []
    said += [text for sign, text in SIGNS.items() if sign in used]
    if any(cell.bold for cell in cells):
        said.append(BOLD)
    if table.first_control:
        said.append(CONTROLS)
    return " ".join(said)


def named(kind: str, *names: str | None) -> Terms:
    """Such as the watermarks of these names. A detector that was chosen for half of the keys is named as `a/b`."""
    parts = (part for name in filter(None, names) for part in (name.split("/") if kind == "detector" else [name]))
    return {f"{value_word(kind, name)} ({kind})": meaning(kind, name) for name in parts if name != "none"}


def entry_terms(entry: LeaderboardEntry) -> Terms:
    """The parts of its name."""
    values = entry.values
    if values["experiment"] == "attribution":
        return named("feature", values.get("feature")) | named("scorer", values.get("attribution"))
    detectors = (result.values.get("detector") for result in entry.results)
    return named("watermark", values.get("watermark")) | named("detector", *detectors)


def leaderboard_terms(leaderboard: Leaderboard) -> Terms:
    return named("attack", leaderboard.labels.get("attack"))


def published_terms(table: Table) -> Terms:
    """The names in a paper's table, whose rows are no entries."""
    kinds, terms = {"method": "watermark", "attribution": "scorer", "feature": "feature", "attack": "attack"}, Terms()
    for column, heading in enumerate(table.header):
        if kind := kinds.get(heading):
            words = (cell.text.partition(" ")[0] for cell in table.cells_in(column))
            terms |= named(kind, *(word for word in words if word.removesuffix("_ids") in MEANINGS[kind]))
    return terms


def terms_of(leaderboards: Iterable[Leaderboard], text: str) -> Terms:
    """Their names, and the other terms that a text about them uses."""
    terms = Terms()
    for leaderboard in leaderboards:
        for own in (*map(entry_terms, leaderboard.entries), leaderboard_terms(leaderboard)):
            terms |= own
    return terms | {name: said for name, (pattern, said) in TERMS.items() if re.search(pattern, text, re.IGNORECASE)}
