# Six-way: both families, each with its other checkpoint and its independent run.
name: multi
models: ["${model.name}", "${model.recommended.rival}"]
variants: [reference, checkpoint, independent]
