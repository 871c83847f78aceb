# @package _global_
# SDAR-8B-Chat, a block-causal model.
defaults:
  - _large@model
  - _self_
  - override /trainer: paper

model:
  _target_: tracemark.SDAR
  name: sdar
  path: JetLM/SDAR-8B-Chat
  context: 32768
  block: 4
  recommended:
    rival: llada2
    sampler: sdar
    threshold: 0.85
    commit_sweep: ["", "decoding.threshold=1,0.95,0.85,0.7,0.5,0.3"]
