# DMark's predictive, bidirectional variant.
name: dmark
strength: 2.0
lookahead: 1
rule:
  _target_: bench.watermarks.pairs.Pairs
  gamma: 0.5
  bidirectional: true
  predictive: true
channel:
  _target_: bench.watermarks.bias.Bias
  strength: ${watermark.strength}
  # Its authors choose the position first: +watermark.channel.order_by=unbiased
