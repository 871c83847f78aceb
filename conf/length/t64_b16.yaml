tokens: 64
block: 16
steps: null # one per token
