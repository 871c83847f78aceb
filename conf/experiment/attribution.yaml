# @package _global_
defaults:
  - override /sampling: steady

experiment:
  _target_: evaluators.experiments.attribution.experiment.Attribution
  name: attribution
  suggests: { prompts: 128, builtin: problems }
