# "Watermarking Diffusion Language Models".
name: eth
strength: 2.0
lookahead: 1
rule:
  _target_: bench.watermarks.pairs.ExpectedPairs
  gamma: 0.25
  top_k: 50
channel:
  _target_: bench.watermarks.bias.Bias
  strength: ${watermark.strength}
