# From random weights to a model that answers task=builtin, in about ten minutes of one core.
defaults: [stand_in, _self_]

max_steps: 3000
max_examples: null
batch_size: 32
learning_rate: 3.0e-3
warmup_steps: 20
schedule: linear
val_every_steps: 250
save_every_steps: 250
