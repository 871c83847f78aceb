# @package _global_
defaults:
  - override /feature: summaries

attribution:
  _target_: bench.attribution.learned.Boosted
  depths: [2, 4]
  rounds: 150
