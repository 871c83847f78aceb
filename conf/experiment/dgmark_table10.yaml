# @package _global_
# dgMARK's Table 10: the margin order, which it decodes greedily.
defaults:
  - _dgmark_study
  - _self_
  - override /decoding: margin
  - override /sampling: steady

experiment:
  name: dgmark_table10
  grid:
    method: ["watermark=dgmark watermark.lookahead=1,3,5,8"]
  views:
    - _target_: tracemark.TableView
      name: table10
      printed: dgmark_table10
      detectors: [z]
      metrics: [ppl, tpr, fpr]
