# @package _global_
defaults:
  - override /feature: summaries

attribution:
  _target_: tracemark.Kernel
  inverse_penalties: [1.0, 10.0, 100.0, 1000.0]
  landmarks: 2000
