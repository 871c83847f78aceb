# @package _global_
# TPR against the number of tokens that the detector is given.
defaults:
  - _watermark_study
  - _as_published
  - _self_

experiment:
  name: watermark_length
  grid:
    preset: ["${experiment.suggests.presets.0}", "${experiment.suggests.whole_softmax}"]
    tokens: [attack=none, "attack=truncate attack.tokens=8,16,24,32,48,64,128,256"]
  views:
    - { _target_: tracemark.evaluators.experiments.watermark.tables.Plot, name: length, x: [amount] }
