# @package _global_
# Every preset under edits, rewriting, cropping, pasting and paraphrase.
defaults:
  - _watermark_study
  - _every_watermark
  - _self_

experiment:
  name: watermark_robustness
  grid:
    preset: ["watermark=${experiment.watermarks}", "watermark=gumbel decoding.top_k=null"]
    attack:
      - attack=none
      - attack=delete,insert,substitute attack.unit=token,word,id attack.rate=0.1,0.2,0.3,0.4
      - attack=rewrite attack.rate=0.1,0.2,0.3,0.4
      - attack=crop,paste attack.rate=0.25,0.5,0.75
      - attack=paraphrase
  views:
    - _target_: tracemark.PlotView
      name: robustness
      detectors: [own, two_sided, window]
      negatives: human
      x: [amount]
    - _target_: tracemark.PlotView
      name: robustness_auc
      detectors: [own, two_sided, window]
      negatives: human
      x: [amount]
      y: auc
