# "Every Step Counts", Table 3, with LoRA and bf16 from its code. The paper spreads a step's
# 32 examples over 8 processes; here one device accumulates them.
defaults: [stand_in, _self_]

max_steps: null
epochs: 20
max_examples: null
batch_size: 1
accumulate: 32
learning_rate: 1.0e-5
warmup_steps: 0
answer_tokens: null
precision: bf16-mixed
lora_rank: 128
val_every_steps: 100
save_every_steps: 100
