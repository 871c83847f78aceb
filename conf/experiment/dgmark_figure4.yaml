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
    - _target_: tracemark.evaluators.experiments.watermark.dgmark.views.Beside
      name: figure4
      metrics: [answer_tokens, tpr, fpr, nominal_tpr_at_1pct, nominal_fpr_at_1pct]
    - _target_: tracemark.evaluators.experiments.watermark.dgmark.views.Curves
      name: figure4
      x: tokens
      metrics: [tpr, nominal_tpr_at_1pct]

min_tokens: ${oc.select:scale.dgmark.min_tokens.t${length.tokens},0}
