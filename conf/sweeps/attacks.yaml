# Attacks and their rates. Each watermark is decoded once.
# For `wandb sweep`. Its Hydra twin is `tracemark run multirun=attacks`.
name: attacks
program: tracemark
method: grid
metric: { name: val/tpr_at_1pct, goal: maximize }
command: ["${env}", "${program}", run, "${args_no_hyphens}"]
parameters:
  experiment: { value: watermark }
  data: { value: c4 }
  watermark: { values: [dgmark, listmark, kgw] }
  attack: { values: [delete, insert, substitute, rewrite] }
  attack.rate: { values: [0.1, 0.2, 0.3, 0.4] }
