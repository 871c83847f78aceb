_target_: tracemark.Rewrite
path: ${model.suggests.rewriter}
rate: 0.2
suggests: { human_texts: 300 }
