# @package _global_
# Figure 6: the DDM with its effect values zeroed, singly and in pairs.
defaults:
  - _attribution_study
  - _as_published
  - _self_

experiment:
  name: attribution_zeroed
  grid:
    scenario: ${experiment.suggests.scenarios}
    length: ${experiment.suggests.lengths}
    zeroed:
      - ""
      - effects.alpha=0
      - effects.beta=0
      - effects.gamma=0
      - effects.alpha=0 effects.beta=0
      - effects.alpha=0 effects.gamma=0
      - effects.beta=0 effects.gamma=0
  views:
    - { _target_: tracemark.evaluators.experiments.attribution.outputs.Bars, label: effects }
