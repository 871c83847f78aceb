# Random weights in LLaDA-8B's shape, for experiment=speed. It needs no download.
defaults: [_large, _self_]

_target_: tracemark.RandomShape
name: llada_shape
path: random
context: 4096
layers: 32
width: 4096
inner: 12288
heads: 32
vocabulary: 126464
recommended:
  rival: llada
  judge: null
