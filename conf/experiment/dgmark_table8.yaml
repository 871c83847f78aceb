# @package _global_
# dgMARK's Table 8, on LLaDA 2.0-mini.
defaults:
  - _watermark_study
  - _self_
  - override /model: _block_${scale}

experiment:
  name: dgmark_table8
  grid:
    sampling: ["sampling=model,steady"]
    method:
      - watermark=dgmark watermark.lookahead=1,3
      - watermark=kgw,pattern_mark watermark.strength=1,2,3
  views:
    - _target_: tracemark.TableView
      name: table8
      printed: dgmark_table8
      detectors: [all]
      labels: [order, detector]
      metrics: [ppl, fpr, tnr, tpr, fnr, tpr_at_10pct, tpr_at_1pct, tpr_at_0p1pct, tpr_at_0p01pct]

validate_marks: false
