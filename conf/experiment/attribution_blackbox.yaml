# @package _global_
# Figure 9: GTA on the decoding order alone, beside GTA on the DDM.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_blackbox
  grid:
    scenario: ["scenario=ira,cca,cma"]
    length: ["length=t32_b16,t32_b32,t64_b64,t64_b32,t64_b16"]
    scorer: [attribution=gta, attribution=blackbox]
  views:
    - _target_: tracemark.PlotView
      name: auc
      x: [method]
      y: auc
      panels: [scenario, data]
