# @package _global_
# What the attribution studies share. The first entry of each axis must be the study's own choice,
# so that a run's first row is its own config.
defaults:
  - override /scale: paper
  - override /data: gsm8k
  - override /sampling: steady

experiment:
  _target_: tracemark.AttributionExperiment
  recommended:
    prompts: ${scale.prompts}
