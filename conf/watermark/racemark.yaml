# Keyed clocks race for each token that is unmasked. It needs a temperature above 0.
# The races and the subkeys are AutoMark's (arXiv 2609.37310), carried over to the steps of a diffusion model.
name: racemark
strength: null # null or 0 is distortion-free
strengths: [null, 0.3, 0.45, 0.6]
lookahead: 1
rule:
  _target_: tracemark.Clocks
  subkeys: null
  common: 100
  pair_weight: 0.4
  message_bits: ${watermark.message_bits}
channel:
  _target_: tracemark.Race
  strength: ${watermark.strength}
