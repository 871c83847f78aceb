# A few steps, for the test models.
defaults: [stand_in, _self_]

max_steps: 8
max_examples: 64
batch_size: 8
learning_rate: 3.0e-3
warmup_steps: 0
val_examples: 8
val_every_steps: 4
