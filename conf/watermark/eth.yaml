# "Watermarking Diffusion Language Models".
name: eth
strength: ${oc.select:experiment.suggests.eth_strength,2.0} # its example's; the named studies take its paper's 4
lookahead: 1
rule:
  _target_: tracemark.ExpectedPairs
  gamma: 0.25
  top_k: 50
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
