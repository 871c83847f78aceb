# DMark's predictive, bidirectional variant.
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
  # Its authors, and the named studies, choose the position first: unbiased.
  order_by: ${oc.select:experiment.suggests.dmark_order_by,biased}
