# @package _global_
# SDAR-1.7B-Chat, a block-causal model for a small GPU.
defaults:
  - _small@model
  - _self_
  - override /trainer: small

model:
  _target_: tracemark.SDAR
  name: sdar_small
  path: JetLM/SDAR-1.7B-Chat
  context: 32768
  block: 4
  recommended:
    rival: qwen3_bd3lm
    sampler: sdar
    threshold: 0.85
    commit_sweep: ["", "decoding.threshold=1,0.95,0.85,0.7,0.5,0.3"]
