# @package _global_
# Detection against the tokens committed a step, by block length: by threshold on a block-causal model, else by quota.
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
    - _target_: tracemark.evaluators.experiments.watermark.tables.Commits
