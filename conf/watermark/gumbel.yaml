# Position-keyed Gumbel noise. It has no strength, and needs a temperature above 0.
name: gumbel
strength: null
lookahead: 1
rule:
  _target_: tracemark.PositionNoise
  period: 16
channel:
  _target_: tracemark.Gumbel
