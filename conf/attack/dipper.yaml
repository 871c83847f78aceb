_target_: tracemark.Dipper
path: ${model.recommended.dipper}
revision: null
dtype: ${model.dtype}
lexical: 40 # diversity, from 0 to 100
order: 0
sentences: 3 # paraphrased at a time
top_p: 0.75 # null is greedy
growth: 2.0
recommended: { human_texts: 100 }
