# @package _global_
defaults:
  - override /feature: summaries

attribution:
  _target_: tracemark.Boosted
  depths: [1, 3]
  rounds: 300
