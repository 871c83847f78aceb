# @package _global_
# Accuracy under a watermark, on a GPU. The twin of sweeps/tasks.yaml.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: tasks
      model: llada
      data.calibration_limit: 200
      task: gsm8k,mmlu
      watermark: dgmark,listmark,kgw
