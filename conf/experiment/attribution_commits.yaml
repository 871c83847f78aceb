# @package _global_
# Attribution against the tokens unmasked a step, by block length: by threshold on a block-causal model, else by
# schedule.
defaults:
  - _attribution_study
  - _self_
  - override /length: _t64_b32

experiment:
  name: attribution_commits
  grid:
    block: ["", "length.block=32,16,8"]
    commits: ${model.recommended.commit_sweep}
  views:
    - _target_: tracemark.TokensPerStepView
    - _target_: tracemark.TableView
      name: commits
      labels: [mode, block]
      metrics: [tokens_per_step, auc, tpr_at_5pct]
    - _target_: tracemark.PlotView
      name: commits
      x: [tokens_per_step]
      y: auc
      along: [mode, steps]
