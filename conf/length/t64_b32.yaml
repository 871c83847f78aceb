tokens: 64
block: 32
steps: null # one per token
