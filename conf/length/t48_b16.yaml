tokens: 48
block: 16
steps: null # one per token
