# @package _global_
# dgMARK's Figure 9: each answer's perplexity. Its texts are those of dgmark_table2.
defaults:
  - _dgmark_study
  - _self_

experiment:
  name: dgmark_figure9
  grid:
    sampling: ["sampling=model,steady"]
    method:
      - watermark=dgmark watermark.lookahead=1,3,5,8
      - watermark=kgw,pattern_mark watermark.strength=1,2,3
  distributions:
    - _target_: tracemark.BoxPlotView
      name: figure9
      of: perplexity
