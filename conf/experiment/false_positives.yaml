# @package _global_
# False positives at p ≤ 0.01 on unwatermarked prose, maths and code, over many keys. Only a tokenizer loads.
defaults:
  - _every_watermark
  - _self_
  - override /model: modernbert
  - override /data: c4
  - override /length: _t256_b32
  - override /sampling: model
  - override /watermark: ${usual_watermark}

experiment:
  _target_: tracemark.FalsePositiveExperiment
  name: false_positives
  keys: 200
  detectors: [z] # besides each preset's default
  grid:
    preset: ["watermark=${experiment.watermarks}"]
    data: ["data=c4,gsm8k,code_alpaca"]
  recommended: { prompts: 200 }
