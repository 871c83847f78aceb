# It carries a number from 0 to 255: watermark.message, or else one that is drawn for each text.
name: bytemark
strength: 4.0
message_bits: 8
rule:
  _target_: bytemark.py:BitPairs
  message_bits: ${watermark.message_bits}
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
