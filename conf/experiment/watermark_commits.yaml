# @package _global_
# Detection against the tokens committed a step, by block length: by threshold on a block-causal model, else by quota.
defaults:
  - _watermark_study
  - _as_published
  - _self_
  - override /model: _block_${scale}

experiment:
  name: watermark_commits
  suggests:
    quotas: ["", "++length.commits=2,4,8"]
  grid:
    block: ["", "length.block=32,16,8"]
    commits: ${oc.select:model.suggests.commit_sweep,${experiment.suggests.quotas}}
    method: ["watermark=dgmark,kgw"]
  views:
    - _target_: tracemark.evaluators.experiments.watermark.tables.Commits
