# 32 tokens, in blocks of 16.
tokens: 32
block: 16
steps: null
