# "Watermarking Diffusion Language Models" (arXiv 2509.24368): a bias towards green pairs, in expectation over masked
# neighbours.
name: eth
strength: 4.0 # as its paper recommends
lookahead: 1
rule:
  _target_: tracemark.ExpectedPairs
  gamma: 0.25
  top_k: 50
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
