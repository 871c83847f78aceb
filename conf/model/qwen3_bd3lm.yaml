# @package _global_
# dllm's 0.6B block-causal Qwen3, for a small GPU.
defaults:
  - _block_small@model
  - override /trainer: small
