# @package _global_
# dgMARK's Figure 4: detection against length, with answers generated at each.
defaults:
  - _dgmark_study
  - _self_

experiment:
  name: dgmark_figure4
  grid:
    tokens: ${scale.dgmark.lengths}
    method: ["watermark=dgmark watermark.lookahead=1,3,5,8"]
  views:
    - _target_: tracemark.TableView
      name: figure4
      detectors: [z]
      metrics: [answer_tokens, tpr, fpr, nominal_tpr_at_1pct, nominal_fpr_at_1pct]
    - _target_: tracemark.PlotView
      name: figure4_tpr
      detectors: [z]
      x: [tokens]
      y: tpr
      along: [block] # a short answer is one short block
    - _target_: tracemark.PlotView
      name: figure4_nominal_tpr_at_1pct
      detectors: [z]
      x: [tokens]
      y: nominal_tpr_at_1pct
      along: [block] # a short answer is one short block

min_tokens: ${oc.select:scale.dgmark.min_tokens.t${length.tokens},0}
