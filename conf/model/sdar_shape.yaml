# Random weights in SDAR-8B's shape, for experiment=speed. It needs no download.
defaults: [llada_shape, _self_]

_target_: tracemark.RandomBlockShape
name: sdar_shape
block: 4
layers: 36
key_heads: 8
vocabulary: 151936
recommended:
  rival: sdar
  sampler: sdar
  threshold: 0.85
