# A tuned model against a copy whose weights are rounded.
name: quantised
models: ["${model.name}"]
variants: [reference, quantised]
first_only: true
bits: 8
