# 64 tokens, as one block.
tokens: 64
block: 64
steps: null
