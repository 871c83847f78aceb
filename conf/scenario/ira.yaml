# Independent runs: one start and one recipe, two seeds.
name: ira
models: ["${model.name}"]
variants: [reference, independent]
first_only: true
