# @package _global_
# DiffusionGemma 26B-A4B, which denoises random tokens where other models have masks.
defaults:
  - _large@model
  - _self_
  - override /trainer: gemma
  - override /usual_watermark: eth

model:
  _target_: tracemark.DiffusionGemma
  name: diffusion_gemma
  path: google/diffusiongemma-26B-A4B-it
  block: null # the checkpoint's canvas_length
  chat: true
  lora_targets: [self_attn.q_proj, self_attn.k_proj, self_attn.v_proj, self_attn.o_proj, mlp.gate_proj, mlp.up_proj, mlp.down_proj]
  recommended:
    rival: diffusion_gemma
    sampler: diffusion_gemma
    temperature: 0.0 # its sampler has its own
    top_k: null
    commit_sweep: ["", "decoding.entropy_bound=0.1,0.4,1.6"]
