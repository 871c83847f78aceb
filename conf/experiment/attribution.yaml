# @package _global_
defaults:
  - override /sampling: steady

experiment:
  _target_: tracemark.AttributionExperiment
  name: attribution
  recommended: { prompts: 128 }
