# @package _global_
defaults:
  - override /length: task
  - override /watermark: dgmark

experiment:
  _target_: tracemark.TaskExperiment
  name: tasks
  suggests: { prompts: "${task.suggests.prompts}", builtin: problems }
