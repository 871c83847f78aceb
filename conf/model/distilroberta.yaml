# A small proxy model that is quick to fine-tune. Untuned, it degenerates under any sampling.
defaults: [_stand_in, _self_]

name: distilroberta
path: distilbert/distilroberta-base
lora_targets: [query, key, value]
recommended:
  rival: modernbert
  repeat_penalty: 2.0
