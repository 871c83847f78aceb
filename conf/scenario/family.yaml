# One family: its reference, its other checkpoint and its independent run.
name: family
models: ["${model.name}"]
variants: [reference, checkpoint, independent]
first_only: true
