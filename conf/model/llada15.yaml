# @package _global_
defaults:
  - _large@model
  - _self_
  - override /trainer: paper

model:
  _target_: bench.models.decoder.LLaDA
  name: llada15
  path: GSAI-ML/LLaDA-1.5
  context: 4096
  suggests:
    rival: dream
