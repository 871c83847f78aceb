_target_: bench.attacks.paraphrase.Paraphrase
path: ${model.suggests.paraphraser}
revision: null
dtype: ${model.suggests.judge_dtype}
instruction: "Paraphrase this text: "
growth: 1.5
suggests: { human_texts: 100 }
