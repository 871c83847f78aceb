# DMark (arXiv 2510.02902), in its predictive, bidirectional variant: a bias towards green pairs.
name: dmark
strength: 2.0
lookahead: 1
rule:
  _target_: tracemark.Pairs
  gamma: 0.5
  bidirectional: true
  predictive: true
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
  order_by: unbiased # its authors choose the position before they bias it
