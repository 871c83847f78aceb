# @package _global_
# LLaDA and Dream, with the papers' sizes. It needs a GPU.
defaults:
  - override /model: llada

scale:
  name: paper
  prompts: 2242
  watermark_prompts: 300
  protocol_prompts: 600
  protocol_model: { judge: Qwen/Qwen3-8B, temperature: 0.5, top_k: null }
  frontier_temperatures: []
  min_tokens: 200
  data: [data=gsm8k, data=code_alpaca]
  replay_steps: null
  likelihood_draws: 128
  task_models: ["model=llada,llada15,dream"]
  tasks: ["task=mmlu,gsm8k,humaneval"]
  dgmark:
    models: ["", "model=llada,dream"]
    lengths: ["length.tokens=256,128,64,32,16"]
    min_tokens: { t256: 200, t128: 100, t64: 50, t32: 25, t16: 12 } # the protocol's share of each length
    blocks: ["", "length.block=8,16,32,64,128"]
    paraphrases: ["attack=dipper attack.order=0,10"]
