# TANGO, with keyed colours in place of colours from embeddings.
name: tango
strength: 5.0
lookahead: 1
rule:
  _target_: bench.watermarks.checksum.Checksum
channel:
  _target_: bench.watermarks.bias.Bias
  strength: ${watermark.strength}
