# Accuracy under a watermark, on a GPU. HumanEval is left out: it has no problems to validate on.
# For `wandb sweep`. Its Hydra twin is `tracemark run multirun=tasks`.
name: tasks
program: tracemark
method: grid
metric: { name: val/task_accuracy, goal: maximize }
command: ["${env}", "${program}", run, "${args_no_hyphens}"]
parameters:
  experiment: { value: tasks }
  model: { value: llada }
  data.calibration_limit: { value: 200 }
  task: { values: [gsm8k, mmlu] }
  watermark: { values: [dgmark, listmark, kgw] }
