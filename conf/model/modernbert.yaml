# Writes fluent text with no tuning.
defaults: [_stand_in, _self_]

name: modernbert
path: answerdotai/ModernBERT-base
lora_targets: [Wqkv]
recommended:
  rival: distilroberta
