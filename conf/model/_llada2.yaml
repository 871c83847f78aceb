defaults: [_large, _self_]

_target_: tracemark.LLaDA2
name: llada2
path: inclusionAI/LLaDA2.0-mini
context: 16384
block: 32
recommended:
  rival: llada21
  sampler: llada2
  threshold: 0.95
  commit_sweep: ["", "decoding.threshold=1,0.95,0.85,0.7,0.5,0.3"]
