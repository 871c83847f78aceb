_target_: evaluators.experiments.generate.Generate
name: generate
record: true # also write trajectories.npz
suggests: { prompts: 32, builtin: problems }
