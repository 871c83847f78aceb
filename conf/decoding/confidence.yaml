order: confidence
temperature: ${sampling.temperature} # 0 is greedy
top_k: ${sampling.top_k}
top_p: null
repeat_penalty: ${sampling.repeat_penalty}
guidance: 0.0
eos: ${oc.select:sampling.eos,allow} # allow, last or ban; LLaDA's own are last_renormalised and ban_eos
eos_penalty: 0.0
sampler: ${model.recommended.sampler} # or dream; for block-causal models sdar, llada2 or llada21
order_temperature: 0.0
cache: ${mode.cache}
threshold: ${mode.threshold}
edit_threshold: ${model.recommended.edit_threshold}
edit_steps: 16
