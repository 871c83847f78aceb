tokens: 64
block: 64
steps: null # one per token
