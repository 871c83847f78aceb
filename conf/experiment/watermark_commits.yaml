# @package _global_
# Detection against the tokens unmasked a step, by block length: by threshold on a block-causal model, else by schedule.
defaults:
  - _watermark_study
  - _self_
  - override /model: _block_${scale}

experiment:
  name: watermark_commits
  grid:
    block: ["", "length.block=32,16,8"]
    commits: ${model.recommended.commit_sweep}
    method: ["watermark=dgmark,kgw"]
  views:
    - _target_: tracemark.TableView
      name: commits
      negatives: human
      labels: [mode, block]
      metrics: [tokens_per_step, tpr_at_1pct, auc, ppl]
    - _target_: tracemark.PlotView
      name: commits
      negatives: human
      x: [tokens_per_step]
      along: [mode, steps]
