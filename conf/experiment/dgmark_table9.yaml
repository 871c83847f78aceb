# @package _global_
# dgMARK's Table 9: the entropy order.
defaults:
  - _dgmark_study
  - _self_
  - override /decoding: entropy

experiment:
  name: dgmark_table9
  grid:
    sampling: ["sampling=model,steady"]
    method: ["watermark=dgmark watermark.lookahead=1,3,5,8"]
  views:
    - _target_: tracemark.TableView
      name: table9
      printed: dgmark_table9
      detectors: [z]
      metrics: [ppl, tpr, fpr]
