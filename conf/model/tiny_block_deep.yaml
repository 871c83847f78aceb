# @package _global_
# A second block-causal test model.
defaults: [tiny_block, _self_]

model:
  name: tiny_block_deep
  layers: 3
  recommended: { rival: tiny_block }
