# @package _global_
# AUC against the number of responses pooled.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_pooling
  grid:
    scenario: [scenario=ira, scenario=cca]
    scorer: [attribution=gta, attribution=logistic, attribution=blackbox]
  views:
    - _target_: tracemark.PoolingView
      sizes: [1, 2, 4, 8, 16, 32]
