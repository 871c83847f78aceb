# @package _global_
# Figure 5: ROC curves, with bands over the five length settings.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_roc
  grid:
    data: ${scale.data}
    scenario: ["scenario=ira,cca,cma"]
    length: ["length=t32_b16,t32_b32,t64_b64,t64_b32,t64_b16"]
    scorer: [attribution=gta, attribution=distance, attribution=clustering, attribution=perplexity]
    feature: [feature=ddm, feature=filtered, feature=confidence]
  views:
    - _target_: tracemark.RocBandView
