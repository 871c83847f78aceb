# @package _global_
# dgMARK's Table 2, which is Table 1 on its project page.
defaults:
  - _watermark_study
  - _as_published
  - _self_

experiment:
  name: watermark_table1
  suggests: { validate_marks: false }
  grid:
    sampling: ["sampling=model,steady"]
    method:
      - watermark=dgmark watermark.lookahead=1,3,5,8
      - watermark=kgw,pattern_mark watermark.strength=1,2,3
  views:
    - _target_: tracemark.evaluators.experiments.watermark.tables.Table1
