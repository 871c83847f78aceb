# @package _global_
# Both halves in a few minutes on a CPU. An override applies to both.
defaults:
  - override /trainer: quick
  - override /length: _t16_b8
  - override /sampling: steady

experiment:
  _target_: tracemark.QuickstartExperiment
  name: quickstart
  watermark_half: >-
    model=modernbert length=t48_b16 sampling=model watermark=dgmark
    experiment.recommended.prompts=6 experiment.recommended.builtin=prose data.calibration_limit=0
  beside: watermark=racemark
  recommended: { prompts: 24 }
