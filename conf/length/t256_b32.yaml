# 256 tokens, in blocks of 32.
tokens: 256
block: 32
steps: null
