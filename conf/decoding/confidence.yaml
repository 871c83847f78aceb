# Unmasks the position whose candidate token is likeliest, by the untempered distribution after any penalty or bias.
order: confidence
temperature: ${sampling.temperature}
top_k: ${sampling.top_k}
top_p: null
repeat_penalty: ${sampling.repeat_penalty}
guidance: 0.0
eos: ${oc.select:sampling.eos,allow}
eos_penalty: 0.0
sampler: ${model.recommended.sampler}
order_temperature: 0.0
cache: ${mode.cache}
threshold: ${mode.threshold}
edit_threshold: ${model.recommended.edit_threshold}
edit_steps: 16
# For sampler=diffusion_gemma, under transformers' names. null is the checkpoint's own.
max_denoising_steps: null
entropy_bound: null
t_max: null
t_min: null
stability_threshold: null
confidence_threshold: null
