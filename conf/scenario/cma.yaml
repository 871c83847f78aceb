# Cross-model: two families, tuned alike.
name: cma
models: ["${model.name}", "${model.recommended.rival}"]
variants: [reference]
