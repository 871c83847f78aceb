# Scenarios, features and scorers.
# For `wandb sweep`. Its Hydra twin is `tracemark run multirun=attribution_grid`.
name: attribution_grid
program: tracemark
method: grid
metric: { name: val/auc, goal: maximize }
command: ["${env}", "${program}", run, "${args_no_hyphens}"]
parameters:
  experiment: { value: attribution }
  data: { value: gsm8k }
  scenario: { values: [ira, cca, cma] }
  feature: { values: [ddm, filtered, confidence] }
  attribution: { values: [gta, distance, logistic] }
