# @package _global_
# How well each rule is recovered from N marked texts, without the key.
defaults:
  - _watermark_study
  - _as_published
  - _self_

experiment:
  name: watermark_forgery
  _target_: evaluators.experiments.watermark.forgery.Forgery
  grid:
    preset: ["${experiment.suggests.presets.0}", "${experiment.suggests.whole_softmax}"]
