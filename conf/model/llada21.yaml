# @package _global_
# LLaDA 2.1-mini, which may also edit tokens that it has unmasked.
defaults:
  - _llada2@model
  - _self_
  - override /trainer: paper

model:
  name: llada21
  path: inclusionAI/LLaDA2.1-mini
  recommended:
    rival: llada2
    sampler: llada21
    edit_threshold: 0.9
