# A bias towards one green list everywhere, at the values that TANGO's comparison uses.
name: unigram
strength: 5.0
lookahead: 1
rule:
  _target_: tracemark.TokenList
  gamma: 0.25
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
