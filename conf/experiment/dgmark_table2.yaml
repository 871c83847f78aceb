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
    - _target_: tracemark.evaluators.experiments.watermark.tables.Table1

validate_marks: false
