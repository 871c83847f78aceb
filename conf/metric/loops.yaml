# The share of answers that loop, as the LFBB paper (arXiv 2610.32205) counts them.
_target_: tracemark.Loops
words: 4
share: 0.15
