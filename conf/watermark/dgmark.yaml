# dgMARK (arXiv 2601.22985): it unmasks first the tokens whose keyed bit matches their position's parity.
name: dgmark
strength: null # no limit, as in the paper
lookahead: 1
rule:
  _target_: tracemark.Parity
channel:
  _target_: tracemark.Order
  strength: ${watermark.strength}
  lookahead: ${watermark.lookahead}
