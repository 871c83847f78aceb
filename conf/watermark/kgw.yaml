# The previous token picks the green list, so decoding runs left to right.
name: kgw
strength: 2.0
lookahead: 1
order: left_to_right
rule:
  _target_: bench.watermarks.pairs.Pairs
  gamma: 0.5
  bidirectional: false
channel:
  _target_: bench.watermarks.bias.Bias
  strength: ${watermark.strength}
