"""What the name of each watermark, detector, attack and attribution method means, for the pages that show it."""

import re

WATERMARKS = {
    "bands": "It sorts the vocabulary into four learned bands, and raises the logits of the band that the key picks "
    "after each two tokens. From LFBB (arXiv 2610.32205).",
    "bestof": "It decodes several whole answers, and keeps the one whose embedding best fits a direction that the key "
    "picks.",
    "dgmark": "dgMARK (arXiv 2601.22985). The key puts each token in one of two classes, and decoding first unmasks "
    "the positions whose candidate's class matches the position's parity.",
    "dgmark_unkeyed": "dgMARK as its released code has it. A token's class is the parity of its id, so there is no "
    "secret key.",
    "dmark": "DMark (arXiv 2510.02902). It raises the logits of tokens that form a favoured pair with either "
    "neighbour, and predicts a neighbour that is still masked.",
    "eth": "From Watermarking Diffusion Language Models (arXiv 2509.24368). It raises the logits of tokens that are "
    "expected to form favoured pairs with their neighbours.",
    "gumbel": "It samples with noise that the key fixes for each position (arXiv 2511.02083).",
    "kgw": "The watermark of Kirchenbauer et al. The previous token picks a list of favoured tokens, whose logits are "
    "raised, so decoding runs from left to right.",
    "listmark": "Ours. Decoding first unmasks the positions whose candidate is on one list of favoured tokens.",
    "pairmark": "Ours. Decoding first unmasks the positions whose candidate forms a favoured pair with a neighbour.",
    "pattern_mark": "PATTERN-MARK (arXiv 2410.13805). It raises the logits of two classes of tokens in turn, position "
    "by position.",
    "racemark": "Ours. The key supplies the sampler's randomness, so that some tokens tend to win the draw. It is "
    "distortion-free unless it is given a strength.",
    "synthid": "SynthID-Text (Nature, 2024). Candidate tokens play a tournament that the key decides. Its strength is "
    "the number of rounds.",
    "tango": "TANGO (arXiv 2609.35224). It raises the logits of tokens that complete a keyed checksum with the token "
    "two places away.",
    "unigram": "It raises the logits of one list of favoured tokens, which is the same at every position.",
}
DETECTORS = {
    "per_key": "It takes a p-value that is valid on average over keys, and multiplies it by 40 so that the "
    "false-positive rate holds under the one key in use.",
    "exact": "Its p-value is valid for any fixed text, but only on average over keys. Its config value is "
    "detector=exact.",
    "z": "The published z-score of the favoured tokens. It counts repeated tokens too, so its p-value is too small "
    "on repetitive text.",
    "window": "dgMARK's detector for edited text. It scores short windows of tokens, so that an edit spoils only a "
    "few. A number in its name is the window's length.",
    "scan": "It searches the text for its most watermarked span, and corrects the p-value for that search.",
    "two_sided": "It counts the tokens whose id has their position's parity, and flags either too many or too few.",
    "pattern": "PATTERN-MARK's published detector. It counts the stretches of that many tokens whose classes "
    "alternate.",
    "weighted": "SynthID-Text's published detector, a weighted mean over the rounds of its tournament.",
}
ATTACKS = {
    "delete": "It deletes that share of a text's tokens or words, at random.",
    "insert": "It inserts random tokens or words, as many as that share of the text's.",
    "substitute": "It replaces that share of a text's tokens or words with random ones.",
    "shuffle": "It puts a text's sentences in another order.",
    "crop": "It keeps one stretch of a text, and drops that share of it.",
    "truncate": "It keeps only that many of a text's first tokens.",
    "paste": "It sets the text inside unwatermarked text, which makes up that share of the whole.",
    "rewrite": "It hides that share of a text's tokens, and has a masked language model fill in others.",
    "paraphrase": "A language model paraphrases the text.",
    "dipper": "The DIPPER model paraphrases the text. The number is its lexical diversity, from 0 to 100.",
    "file": "Somebody rewrote the texts elsewhere, and the run read them from that file.",
    "chain": "It applies the attacks in the brackets one after another, for that many rounds.",
}
FEATURES = {
    "confidence": "The model's largest probability at each step and position.",
    "history": "Which positions were already unmasked at each step.",
    "filtered": "The model's confidence at each step, at the positions that were already unmasked.",
    "ddm": "Directed Decoding Map, from Every Step Counts (arXiv 2510.05148): whether each step raised or lowered "
    "the confidences of the tokens already unmasked.",
    "ddm_released": "The Directed Decoding Map as its authors' released code computes it.",
    "summaries": "Ours: means, quantiles and differences of the model's confidences, by step, position and age.",
    "changes": "How often each position's token has changed from draft to draft.",
    "draft_summaries": "Ours: statistics of when each position's token changed, and when it settled.",
}
SCORERS = {
    "gta": "Gaussian-Trajectory Attribution, from Every Step Counts (arXiv 2510.05148). It fits a Gaussian to each "
    "step and position of a candidate's known responses, and scores a response by its likelihood.",
    "gta_row": "Gaussian-Trajectory Attribution with one Gaussian for each step.",
    "gta_column": "Gaussian-Trajectory Attribution with one Gaussian for each position.",
    "blackbox": "Gaussian-Trajectory Attribution that sees only the order in which positions were unmasked.",
    "distance": "It scores a response by its distance from the mean of a candidate's known responses.",
    "clustering": "It scores a response by its distance from the nearest cluster of a candidate's known responses.",
    "perplexity": "It compares a response's perplexity with the mean of a candidate's known responses.",
    "logistic": "Logistic regression, trained on the candidates' known responses.",
    "kernel": "Logistic regression with a Laplacian kernel, trained on the candidates' known responses.",
    "boosted": "Boosted decision trees, trained on the candidates' known responses.",
    "replay": "It runs each candidate model on the recorded steps, and sees whose confidences match the recorded ones.",
    "likelihood": "It scores the response's text by its likelihood under each candidate model.",
    "bag_of_tokens": "The text-only baseline: logistic regression on token counts, with no trajectory.",
    "bag_of_drafts": "Logistic regression on the tokens that a response's drafts kept and discarded.",
}
MEANINGS = {"watermark": WATERMARKS, "detector": DETECTORS, "attack": ATTACKS, "feature": FEATURES, "scorer": SCORERS}
STEMS = {"detector": r"(window|pattern)\d+", "attack": r"([a-z]+)(?:_words|_ids|_order\d+|\(.*\))"}
"""For the names that carry a setting, as `window16` and `delete_words` do."""


def meaning(kind: str, name: str) -> str:
    stem = re.fullmatch(STEMS[kind], name) if kind in STEMS else None
    unknown = f"This {kind} is not one of tracemark's own. Whoever made the run supplied it."
    return MEANINGS[kind].get(stem[1] if stem else name, unknown)
