# @package _global_
# LLaDA 1.5, of 8B parameters.
defaults:
  - _watermark_paper@model
  - override /trainer: paper
