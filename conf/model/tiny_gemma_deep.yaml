# @package _global_
# A second DiffusionGemma for tests.
defaults: [tiny_gemma, _self_]

model:
  name: tiny_gemma_deep
  layers: 3
  recommended: { rival: tiny_gemma }
