# @package _global_
# Figure 7: one Gaussian per cell, against one per row or per column.
defaults:
  - _attribution_study
  - _as_published
  - _self_

experiment:
  name: attribution_granularity
  grid:
    scenario: ${experiment.suggests.scenarios}
    length: ${experiment.suggests.lengths}
    scorer: [attribution=gta, attribution=gta_row, attribution=gta_column]
  views:
    - _target_: tracemark.evaluators.experiments.attribution.outputs.Bars
