# @package _global_
# Dream 7B Instruct.
defaults:
  - _large@model
  - _self_
  - override /trainer: paper

model:
  _target_: tracemark.Dream
  name: dream
  path: Dream-org/Dream-v0-Instruct-7B
  context: 2048
  recommended:
    rival: llada
    task_blocks: { gsm8k: 32, humaneval: 32 }
    dgmark_paper: { block: 8, min_tokens: 100 }
