# @package _global_
# Attribution and watermarks in a few minutes on a CPU, with conclusions and a report. An override applies to both.
defaults:
  - override /trainer: _first_run
  - override /length: _t8_b8
  - override /sampling: steady
  - override /scenario: cca

experiment:
  _target_: tracemark.QuickstartExperiment
  name: quickstart
  attribution_half: data.calibration_limit=0
  second_scorer: attribution=kernel
  watermark_half: >-
    model=modernbert length=t48_b16 sampling=model watermark=dgmark
    experiment.recommended.prompts=16 experiment.recommended.builtin=prose data.calibration_limit=0
  for_its_model: mode=dual decoding.eos=ban
  beside: watermark=unigram watermark.strength=3
  edit: attack=delete attack.rate=0.3 meaning.path=null
  recommended: { prompts: 40 }
