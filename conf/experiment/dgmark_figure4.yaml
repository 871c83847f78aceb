# @package _global_
# dgMARK's Figure 4: detection against length, with answers generated at each.
defaults:
  - _dgmark_study
  - _as_published
  - _self_

experiment:
  name: dgmark_figure4
  suggests:
    lengths: { paper: ["length.tokens=256,128,64,32,16"], cpu: ["length.tokens=64,32,16"] }
    kept: { paper: { t256: 200, t128: 100, t64: 50, t32: 25, t16: 12 } } # the protocol's share of each length
    min_tokens: ${oc.select:experiment.suggests.kept.${scale.name}.t${length.tokens},0}
  grid:
    tokens: ${experiment.suggests.lengths.${scale.name}}
    method: ${experiment.suggests.lookaheads}
  views:
    - _target_: tracemark.evaluators.experiments.watermark.dgmark.views.Beside
      name: figure4
      metrics: [answer_tokens, tpr, fpr, nominal_tpr_at_1pct, nominal_fpr_at_1pct]
    - _target_: tracemark.evaluators.experiments.watermark.dgmark.views.Curves
      name: figure4
      x: tokens
      metrics: [tpr, nominal_tpr_at_1pct]
