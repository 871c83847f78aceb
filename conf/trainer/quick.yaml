# A short `stand_in` recipe: about a minute on a CPU.
defaults: [stand_in, _self_]

max_steps: 24
max_examples: 512
learning_rate: 1.0e-4
answer_tokens: 16
val_examples: 16
val_every_steps: 8
