# @package _global_
defaults:
  - _watermark_paper@model
  - override /trainer: paper
