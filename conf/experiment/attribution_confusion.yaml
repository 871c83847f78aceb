# @package _global_
# Figures 8 and 17: six-way confusion matrices.
defaults:
  - _attribution_study
  - _as_published
  - _self_
  - override /scenario: multi

experiment:
  name: attribution_confusion
  grid:
    length: ${experiment.suggests.lengths}
    scorer: [attribution=gta, attribution=logistic]
  views:
    - _target_: tracemark.evaluators.experiments.attribution.outputs.Confusion
