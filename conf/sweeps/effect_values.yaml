# The DDM's effect values. Every job after the first only scores.
# For `wandb sweep`. Its Hydra twin is `tracemark run multirun=effect_values`.
name: effect_values
program: tracemark
method: grid
metric: { name: val/auc, goal: maximize }
command: ["${env}", "${program}", run, "${args_no_hyphens}"]
parameters:
  experiment: { value: attribution }
  data: { value: gsm8k }
  effects.alpha: { values: [1, 10, 100] }
  effects.beta: { values: [0.1, 0.5, 2] }
  effects.gamma: { values: [0.5, 2, 8] }
