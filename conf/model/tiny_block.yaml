# @package _global_
# `tiny`, but block-causal.
defaults: [tiny, _self_]

model:
  _target_: tracemark.TinyBlock
  name: tiny_block
  block: 4
  lora_targets: [q_proj, k_proj, v_proj]
  recommended:
    rival: tiny_block_deep
    sampler: sdar
    threshold: 0.85
    commit_sweep: ["", "decoding.threshold=1,0.95,0.85,0.7,0.5,0.3"]
