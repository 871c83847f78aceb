# 64 tokens, in blocks of 16.
tokens: 64
block: 16
steps: null
