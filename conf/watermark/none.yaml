# No watermark.
name: none
strength: null
lookahead: 1
