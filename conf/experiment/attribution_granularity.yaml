# @package _global_
# Figure 7: one Gaussian per cell, against one per row or per column.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_granularity
  grid:
    scenario: ["scenario=ira,cca,cma"]
    length: ["length=t32_b16,t32_b32,t64_b64,t64_b32,t64_b16"]
    scorer: [attribution=gta, attribution=gta_row, attribution=gta_column]
  views:
    - _target_: tracemark.PlotView
      name: auc
      x: [method]
      y: auc
      panels: [scenario, data]
