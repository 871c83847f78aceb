revision: null
adapter: null
dtype: auto
lora_targets: [q_proj, k_proj, v_proj]
recommended: # defaults for other groups: the papers' settings
  prompt_tokens: null
  tagged: true
  judge: ${oc.select:experiment.recommended.large_model.judge,google/gemma-3-12b-it}
  rater: google/gemma-3-12b-it
  encoder: sentence-transformers/all-MiniLM-L6-v2
  rewriter: distilbert/distilroberta-base
  paraphraser: meta-llama/Llama-3.1-8B-Instruct
  judge_dtype: auto
  judge_separator: "\n\n"
  repeat_penalty: 0.0
  temperature: ${oc.select:experiment.recommended.large_model.temperature,1.0}
  top_k: ${oc.select:experiment.recommended.large_model.top_k,3}
  watermarked: # experiment=generate's defaults with a watermark
    tokens: 256
    temperature: ${model.recommended.temperature}
    top_k: ${model.recommended.top_k}
