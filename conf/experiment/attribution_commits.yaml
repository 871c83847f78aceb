# @package _global_
# Attribution against the tokens committed a step, by block length: by threshold on a block-causal model, else by quota.
defaults:
  - _attribution_study
  - _as_published
  - _self_
  - override /length: _t64_b32

experiment:
  name: attribution_commits
  suggests:
    quotas: ["", "++length.commits=2,4,8"]
  grid:
    block: ["", "length.block=32,16,8"]
    commits: ${oc.select:model.suggests.commit_sweep,${experiment.suggests.quotas}}
  views:
    - _target_: tracemark.evaluators.experiments.attribution.outputs.Commits
