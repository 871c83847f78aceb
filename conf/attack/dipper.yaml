_target_: tracemark.Dipper
path: ${model.recommended.dipper}
revision: null
dtype: ${model.dtype}
lexical: 40
order: 0
sentences: 3
top_p: 0.75
growth: 2.0
recommended: { human_texts: 100 }
