# TANGO, with keyed colours in place of colours from embeddings.
name: tango
strength: 5.0
lookahead: 1
rule:
  _target_: tracemark.Checksum
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
