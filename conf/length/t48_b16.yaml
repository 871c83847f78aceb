# 48 tokens, in blocks of 16.
tokens: 48
block: 16
steps: null
