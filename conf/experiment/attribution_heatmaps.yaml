# @package _global_
# Figures 2 and 10 to 13: mean DDMs and their differences.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_heatmaps
  grid:
    data: ${scale.data}
    scenario: [scenario=ira, scenario=cma]
    length: [length=t32_b16, length=t32_b32]
  views:
    - _target_: tracemark.HeatmapView
