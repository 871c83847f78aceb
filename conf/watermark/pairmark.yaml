# dgMARK's channel with adjacent pairs: no position, so a deletion costs two pairs' evidence.
name: pairmark
strength: null
lookahead: 1
rule:
  _target_: tracemark.Pairs
  gamma: 0.5
  fresh: true
channel:
  _target_: tracemark.Order
  strength: ${watermark.strength}
  lookahead: ${watermark.lookahead}
