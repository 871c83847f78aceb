tokens: 32
block: 32
steps: null # one per token
