# @package _global_
# dllm's diffusion models, for one GPU of 8 GB. They are not the papers' models, so this reproduces no paper's figure.
defaults:
  - override /model: qwen3_mdlm

scale:
  name: small
  prompts: 512
  watermark_prompts: 200
  protocol_prompts: 200
  protocol_model: {}
  frontier_temperatures: []
  min_tokens: 100
  data: [data=gsm8k, data=code_alpaca]
  replay_steps: 8
  likelihood_draws: 32
  task_models: ["model=qwen3_mdlm,qwen3_bd3lm"]
  tasks: ["task=gsm8k,humaneval"]
  dgmark:
    models: ["", "model=qwen3_bd3lm,modernbert_chat"]
    lengths: ["length.tokens=256,128,64,32,16"]
    min_tokens: { t256: 100, t128: 50, t64: 25, t32: 12, t16: 6 }
    blocks: ["", "length.block=8,16,32,64"]
    paraphrases: [""]
