# Your own checkpoints as they are, with no training: folders, adapters, hub ids or model names.
name: custom
models: ???
variants: []
