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
    - _target_: tracemark.TableView
      name: table1
      printed: every_step_table1
      sections: [data, scenario, protocol, tokens, block, steps]
      labels: [access]
      metrics: [auc, tpr_at_5pct, tpr_at_1pct, accuracy]
    - _target_: tracemark.PlotView
      name: auc
      x: [method]
      y: auc
      panels: [scenario, data]
