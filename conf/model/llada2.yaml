# @package _global_
defaults:
  - _llada2@model
  - _self_
  - override /trainer: paper
