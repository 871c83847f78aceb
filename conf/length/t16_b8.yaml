# 16 tokens, in blocks of 8.
tokens: 16
block: 8
steps: null
