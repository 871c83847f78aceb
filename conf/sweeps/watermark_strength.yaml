# Strength against detection and perplexity.
# For `wandb sweep`. Its Hydra twin is `tracemark run multirun=watermark_strength`.
name: watermark_strength
program: tracemark
method: grid
metric: { name: val/tpr_at_1pct, goal: maximize }
command: ["${env}", "${program}", run, "${args_no_hyphens}"]
parameters:
  experiment: { value: watermark }
  data: { value: c4 }
  watermark: { values: [dgmark, listmark, pairmark, kgw] }
  watermark.strength: { values: [1, 2, 3, 5] }
