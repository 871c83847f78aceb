_target_: evaluators.experiments.train.Train
name: train
suggests: { prompts: null, builtin: problems }
