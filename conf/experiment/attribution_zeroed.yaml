# @package _global_
# Figure 6: the DDM with its effect values zeroed, singly and in pairs.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_zeroed
  grid:
    scenario: ["scenario=ira,cca,cma"]
    length: ["length=t32_b16,t32_b32,t64_b64,t64_b32,t64_b16"]
    zeroed:
      - ""
      - effects.alpha=0
      - effects.beta=0
      - effects.gamma=0
      - effects.alpha=0 effects.beta=0
      - effects.alpha=0 effects.gamma=0
      - effects.beta=0 effects.gamma=0
  views:
    - _target_: tracemark.PlotView
      name: auc
      x: [method]
      y: auc
      panels: [scenario, data]
