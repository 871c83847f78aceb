# KGW: a bias towards the green list that the previous token picks, so decoding runs left to right.
name: kgw
strength: 2.0
lookahead: 1
order: left_to_right
rule:
  _target_: tracemark.Pairs
  gamma: 0.5
  bidirectional: false
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
