# @package _global_
# dgMARK's Table 1: three models, on C4 and WritingPrompts.
defaults:
  - _dgmark_study
  - _self_

experiment:
  name: dgmark_table1
  grid:
    model: ${scale.dgmark.models}
    data: ["data=c4,writingprompts"]
  views:
    - _target_: tracemark.TableView
      name: table1
      printed: dgmark_table1
      detectors: [z]
      metrics: [ppl, tpr, fpr]
