# @package _global_
defaults:
  - override /length: task
  - override /watermark: dgmark

experiment:
  _target_: evaluators.experiments.watermark.task_accuracy.Tasks
  name: tasks
  suggests: { prompts: "${task.suggests.prompts}", builtin: problems }
