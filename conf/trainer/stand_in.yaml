# Two epochs of full fine-tuning: minutes on a CPU.
max_steps: 80
epochs: null # used where max_steps is null
max_examples: 640
batch_size: 16
accumulate: 1
learning_rate: 5.0e-5
warmup_steps: 5
schedule: constant
weight_decay: 0.1
gradient_clip: 1.0
answer_tokens: 32
weighting: inverse_rate # LLaDA's; or cart, one_minus_rate, uniform
per_masked: false
trim: false
pad_to: null # pad with end-of-text to this length, the prompt included
precision: 32-true
strategy: ddp # on several devices; or fsdp, zero2
lora_rank: null
lora_alpha: 256
lora_dropout: 0.05
seed: 0
val_examples: 32
val_every_steps: 20
save_every_steps: null
save_every_epochs: null
early_share: 0.75
