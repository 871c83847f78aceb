_target_: tracemark.Chain
links: [paraphrase, delete] # options of attack=, in order; one with settings is written { name: delete, rate: 0.3 }
rounds: 1 # of the whole list
recommended: { human_texts: 100 }
