# @package _global_
# What the attribution studies share. The first entry of each axis must be the study's own choice,
# so that a run's first row is its own config.
defaults:
  - override /scale: paper
  - override /data: gsm8k
  - override /sampling: steady

experiment:
  _target_: tracemark.AttributionExperiment
  suggests:
    prompts: ${scale.prompts}
    builtin: problems
    scenarios: [scenario=ira, scenario=cca, scenario=cma]
    lengths: [length=t32_b16, length=t32_b32, length=t64_b64, length=t64_b32, length=t64_b16]
