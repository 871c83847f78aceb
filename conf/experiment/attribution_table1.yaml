# @package _global_
# Table 1 of "Every Step Counts", with the scorers that go past it.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_table1
  grid:
    data: ${scale.data}
    scenario: ["scenario=ira,cca,cma"]
    method:
      - attribution=gta feature=ddm
      - attribution=gta feature=filtered
      - attribution=gta feature=confidence
      - attribution=distance feature=ddm
      - attribution=distance feature=filtered
      - attribution=distance feature=confidence
      - attribution=clustering feature=ddm
      - attribution=clustering feature=filtered
      - attribution=clustering feature=confidence
      - attribution=perplexity
      - attribution=logistic
      - attribution=boosted
      - attribution=blackbox
      - attribution=replay
      - attribution=likelihood
  self_controls: [logistic, boosted]
  views:
    - _target_: tracemark.evaluators.experiments.attribution.table1.Table1
    - _target_: tracemark.evaluators.experiments.attribution.outputs.Bars
