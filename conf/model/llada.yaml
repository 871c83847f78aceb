# @package _global_
# LLaDA-8B-Instruct.
defaults:
  - _large@model
  - _self_
  - override /trainer: paper

model:
  _target_: tracemark.LLaDA
  name: llada
  path: GSAI-ML/LLaDA-8B-Instruct
  context: 4096
  recommended:
    rival: dream
