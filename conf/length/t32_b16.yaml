tokens: 32
block: 16
steps: null # one per token
