# @package _global_
defaults:
  - override /feature: summaries

attribution:
  _target_: tracemark.Logistic
  inverse_penalties: [0.001, 0.01, 0.1, 1.0, 10.0]
