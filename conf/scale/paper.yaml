# @package _global_
# LLaDA and Dream, with the papers' sizes. It needs a GPU.
defaults:
  - override /model: llada

scale:
  name: paper
  prompts: 2242
  watermark_prompts: 300
  min_tokens: 200
  data: [data=gsm8k, data=code_alpaca]
  replay_steps: null
  likelihood_draws: 128
  task_models: ["model=llada,llada15,dream"]
  tasks: ["task=mmlu,gsm8k,humaneval"]
