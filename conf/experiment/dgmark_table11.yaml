# @package _global_
# dgMARK's Table 11: WritingPrompts.
defaults:
  - _dgmark_study
  - _self_
  - override /data: writingprompts

experiment:
  name: dgmark_table11
  grid:
    sampling: ["sampling=model,steady"]
    method: ["watermark=dgmark watermark.lookahead=1,3,5,8"]
  views:
    - _target_: tracemark.TableView
      name: table11
      printed: dgmark_table11
      detectors: [z]
      metrics: [ppl, tpr, fpr]
