# PATTERN-MARK, with two colours that alternate.
name: pattern_mark
strength: 2.0
lookahead: 1
rule:
  _target_: tracemark.Pattern
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
