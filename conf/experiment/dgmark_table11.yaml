# @package _global_
# dgMARK's Table 11: WritingPrompts.
defaults:
  - _dgmark_study
  - _as_published
  - _self_
  - override /data: writingprompts

experiment:
  name: dgmark_table11
  grid:
    sampling: ["sampling=model,steady"]
    method: ${experiment.suggests.lookaheads}
  views:
    - _target_: tracemark.evaluators.experiments.watermark.dgmark.views.Beside
      name: table11
      printed: dgmark_table11
      metrics: [ppl, tpr, fpr]
