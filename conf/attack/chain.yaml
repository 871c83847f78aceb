_target_: tracemark.Chain
links: [paraphrase, delete]
rounds: 1
recommended: { human_texts: 100 }
