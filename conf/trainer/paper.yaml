# "Every Step Counts", Table 3, with LoRA, bf16, the schedule and the padding from its code.
# A step has 32 examples on any number of devices that divides 32; the paper used 8.
defaults: [stand_in, _self_]

max_steps: null
epochs: 20
max_examples: null
batch_size: 1
accumulate: 32
learning_rate: 1.0e-5
warmup_steps: 0
answer_tokens: null
schedule: linear
pad_to: 4096 # with end-of-text, which counts as response
precision: auto # bf16-mixed where the device is fast at it
lora_rank: 128
val_every_steps: 100
save_every_steps: 100
