# @package _global_
# dllm's 0.6B diffusion Qwen3 that attends everywhere, for a small GPU.
defaults:
  - _watermark_small@model
  - override /trainer: small
