# 64 tokens, in blocks of 32.
tokens: 64
block: 32
steps: null
