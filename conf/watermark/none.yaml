name: none
strength: null
lookahead: 1
