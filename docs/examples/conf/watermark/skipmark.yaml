name: skipmark
strength: null
rule:
  _target_: skipmark.py:SkipPairs
  gamma: 0.5
channel:
  _target_: tracemark.Order # or tracemark.Bias, which takes a strength alone
  strength: ${watermark.strength}
  lookahead: ${watermark.lookahead}
