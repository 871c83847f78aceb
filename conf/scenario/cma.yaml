# Cross-model: two families, tuned alike.
name: cma
models: ["${model.name}", "${model.suggests.rival}"]
variants: [reference]
