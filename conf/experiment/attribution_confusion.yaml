# @package _global_
# Figures 8 and 17: six-way confusion matrices.
defaults:
  - _attribution_study
  - _self_
  - override /scenario: multi

experiment:
  name: attribution_confusion
  grid:
    length: ["length=t32_b16,t32_b32,t64_b64,t64_b32,t64_b16"]
    scorer: [attribution=gta, attribution=logistic]
  views:
    - _target_: tracemark.ConfusionView
