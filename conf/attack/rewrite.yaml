_target_: bench.attacks.rewrite.Rewrite
path: ${model.suggests.rewriter}
rate: 0.2
suggests: { human_texts: 300 }
