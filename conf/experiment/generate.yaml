_target_: evaluators.experiments.generate.Generate
name: generate
record: null # also write trajectories.npz; null does so in exact mode, the only one that can
suggests: { prompts: 32, builtin: problems }
