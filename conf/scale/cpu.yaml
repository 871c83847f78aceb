# @package _global_
# The small proxy models, for a CPU. Their figures say nothing certain about 8B models.
defaults:
  - override /model: distilroberta

scale:
  name: cpu # picks each study's files for this scale
  prompts: 128 # the test prompts of an attribution study
  watermark_prompts: 32 # the test prompts of a watermark study
  protocol_prompts: 32 # those of a study that follows the protocol of LFBB (arXiv 2610.32205)
  protocol_model: {} # the perplexity model and the sampling that this protocol gives a large model
  frontier_temperatures: [1.0, 0.5] # the default of `experiment.temperatures` in `watermark_frontier`
  min_tokens: 0 # the default of `min_tokens` in a watermark study
  data: [data=gsm8k] # the grid axis of data sets, in attribution studies
  replay_steps: 3 # the default of `attribution.steps` under `attribution=replay`
  likelihood_draws: 8 # the default of `attribution.draws` under `attribution=likelihood`
  task_models: [model=distilroberta] # the grid axis of models, in `dgmark_table3`
  tasks: [task=builtin] # the grid axis of tasks, in `dgmark_table3`
  dgmark: # the grid axes of the `dgmark_*` studies
    models: ["", model=distilroberta]
    lengths: ["length.tokens=64,32,16"]
    blocks: ["", "length.block=8,16,32,64"]
    paraphrases: [""]
