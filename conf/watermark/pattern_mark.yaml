# PATTERN-MARK, with two colours that alternate.
name: pattern_mark
strength: 2.0
lookahead: 1
rule:
  _target_: bench.watermarks.parity.Pattern
channel:
  _target_: bench.watermarks.bias.Bias
  strength: ${watermark.strength}
