# 32 tokens, as one block.
tokens: 32
block: 32
steps: null
