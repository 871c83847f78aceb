name: dgmark
strength: null # log-probability that a match may cost; null, the paper's, is no limit
lookahead: 1
rule:
  _target_: tracemark.Parity
channel:
  _target_: tracemark.Order
  strength: ${watermark.strength}
  lookahead: ${watermark.lookahead}
