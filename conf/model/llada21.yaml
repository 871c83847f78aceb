# @package _global_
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
