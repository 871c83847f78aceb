# @package _global_
# dllm's ModernBERT, tuned to chat as a diffusion model, for a small GPU.
defaults:
  - _small@model
  - _self_
  - override /trainer: small

model:
  _target_: tracemark.BertChat
  name: modernbert_chat
  path: dllm-hub/ModernBERT-base-chat-v0.1 # or dllm-hub/ModernBERT-large-chat-v0.1
  lora_targets: [Wqkv]
  recommended:
    rival: qwen3_mdlm
    sampler: mdlm
