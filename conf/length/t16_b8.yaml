tokens: 16
block: 8
steps: null # one per token
