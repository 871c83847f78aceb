tokens: 256
block: 32
steps: null # one per token
