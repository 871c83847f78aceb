# ModernBERT-base, a small proxy model for a CPU. It writes fluent text with no tuning.
defaults: [_stand_in, _self_]

name: modernbert
path: answerdotai/ModernBERT-base
lora_targets: [Wqkv]
recommended:
  rival: distilroberta
