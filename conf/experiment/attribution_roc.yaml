# @package _global_
# Figure 5: ROC curves, with bands over the five length settings.
defaults:
  - _attribution_study
  - _as_published
  - _self_

experiment:
  name: attribution_roc
  grid:
    data: ${scale.data}
    scenario: ${experiment.suggests.scenarios}
    length: ${experiment.suggests.lengths}
    scorer: [attribution=gta, attribution=distance, attribution=clustering, attribution=perplexity]
    feature: [feature=ddm, feature=filtered, feature=confidence]
  views:
    - _target_: tracemark.evaluators.experiments.attribution.outputs.RocBands
