# Cross-checkpoint: two points of one run.
name: cca
models: ["${model.name}"]
variants: [reference, checkpoint]
first_only: true
