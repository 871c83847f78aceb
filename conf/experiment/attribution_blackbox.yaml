# @package _global_
# Figure 9: GTA on the decoding order alone, beside GTA on the DDM.
defaults:
  - _attribution_study
  - _as_published
  - _self_

experiment:
  name: attribution_blackbox
  grid:
    scenario: ${experiment.suggests.scenarios}
    length: ${experiment.suggests.lengths}
    scorer: [attribution=gta, attribution=blackbox]
  views:
    - _target_: tracemark.evaluators.experiments.attribution.outputs.Bars
