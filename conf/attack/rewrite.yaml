_target_: tracemark.Rewrite
path: ${model.recommended.rewriter}
rate: 0.2
recommended: { human_texts: 300 }
