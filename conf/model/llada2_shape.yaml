# Random weights in LLaDA 2.0-mini's shape, for experiment=speed. It needs no download.
defaults: [sdar_shape, _self_]

name: llada2_shape
block: 32
layers: 20
width: 2048
inner: 5120
heads: 16
key_heads: 4
experts: 256
expert_inner: 512
vocabulary: 157184
recommended:
  rival: llada2
  sampler: llada2
  threshold: 0.95
