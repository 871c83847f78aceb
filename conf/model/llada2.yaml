# @package _global_
# LLaDA 2.0-mini, a block-causal mixture of experts.
defaults:
  - _llada2@model
  - _self_
  - override /trainer: paper
