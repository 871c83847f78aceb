# @package _global_
# How well each rule is recovered from N watermarked texts, without the key, and how often forged texts then pass.
defaults:
  - _watermark_study
  - _every_watermark
  - _self_

experiment:
  name: watermark_forgery
  _target_: tracemark.ForgeryExperiment
  forgers: [chain, bias, sort, reuse]
  seen: [0, 1, 4, 16, 64, 200]
  strength: 4.0
  share: 0.5
  grid:
    preset: ["watermark=${experiment.watermarks}", "watermark=gumbel decoding.top_k=null"]
