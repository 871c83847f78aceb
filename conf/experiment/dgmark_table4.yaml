# @package _global_
# dgMARK's Table 4: block length.
defaults:
  - _dgmark_study
  - _self_

experiment:
  name: dgmark_table4
  grid:
    sampling: ["sampling=model,steady"]
    block: ["", "length.block=32,16,8"]
  views:
    - _target_: tracemark.TableView
      name: table4
      printed: dgmark_table4
      detectors: [z]
      metrics: [ppl, nominal_tpr_at_10pct, nominal_tpr_at_1pct, nominal_tpr_at_0p1pct, nominal_tpr_at_0p01pct, nominal_fpr_at_1pct]
