# @package _global_
# False positives at p ≤ 0.01 on unmarked prose, maths and code, over many keys. Only a tokenizer loads.
defaults:
  - override /model: modernbert
  - override /data: c4
  - override /length: _t256_b32
  - override /sampling: model
  - override /watermark: dgmark

experiment:
  _target_: tracemark.FalsePositiveExperiment
  name: calibration
  keys: 200
  detectors: [z] # besides each preset's default
  grid:
    preset: ["watermark=dgmark,listmark,pairmark,kgw,pattern_mark,dmark,eth,unigram,tango,gumbel,racemark"]
    data: ["data=c4,gsm8k,code_alpaca"]
  suggests: { prompts: 200, builtin: problems }
