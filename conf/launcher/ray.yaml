# @package _global_
# Ray: a local instance, or the cluster at RAY_ADDRESS. Needs the ray extra.
# For a GPU per job, add +hydra.launcher.ray.remote.num_gpus=1.
defaults:
  - override /hydra/launcher: ray

hydra:
  launcher:
    ray:
      init:
        include_dashboard: false
      remote:
        num_cpus: 1
        max_retries: 0
