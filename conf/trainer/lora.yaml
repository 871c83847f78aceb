# The `stand_in` recipe with LoRA.
defaults: [stand_in, _self_]

learning_rate: 5.0e-4
lora_rank: 16
lora_alpha: 32
