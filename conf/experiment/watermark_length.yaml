# @package _global_
# TPR against the number of tokens that the detector is given.
defaults:
  - _watermark_study
  - _every_watermark
  - _self_

experiment:
  name: watermark_length
  grid:
    preset: ["watermark=${experiment.watermarks}", "watermark=gumbel decoding.top_k=null"]
    tokens: [attack=none, "attack=truncate attack.tokens=8,16,24,32,48,64,128,256"]
  views:
    - _target_: tracemark.PlotView
      name: length
      detectors: [own, two_sided, window]
      negatives: human
      x: [amount]
