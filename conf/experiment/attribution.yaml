# @package _global_
defaults:
  - override /sampling: steady

experiment:
  _target_: tracemark.AttributionExperiment
  name: attribution
  suggests: { prompts: 128, builtin: problems }
