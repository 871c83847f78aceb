# @package _global_
# dgMARK's Table 2: dgMARK against KGW and PATTERN-MARK.
defaults:
  - _watermark_study
  - _self_

experiment:
  name: dgmark_table2
  grid:
    sampling: ["sampling=model,steady"]
    method:
      - watermark=dgmark watermark.lookahead=1,3,5,8
      - watermark=kgw,pattern_mark watermark.strength=1,2,3
  views:
    - _target_: tracemark.TableView
      name: table2
      printed: dgmark_table2
      detectors: [all]
      labels: [order, detector]
      metrics: [ppl, fpr, tnr, tpr, fnr, tpr_at_10pct, tpr_at_1pct, tpr_at_0p1pct, tpr_at_0p01pct]

validate_marks: false
