_target_: tracemark.Paraphrase
path: ${model.recommended.paraphraser}
revision: null
dtype: ${model.dtype}
instruction: "Paraphrase the following passage. Use different words and sentence structure, and keep every fact.\n\n"
growth: 1.5
recommended: { human_texts: 100 }
