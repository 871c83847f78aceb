# @package _global_
defaults: [tiny_block, _self_]

model:
  name: tiny_block_deep
  layers: 3
  recommended: { rival: tiny_block }
