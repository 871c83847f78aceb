# @package _global_
# Ray: a local instance, or the cluster at RAY_ADDRESS. Needs the ray extra.
# On a cluster, add +hydra.launcher.ray.remote.num_gpus=1, so that Ray sends each job to a node with a free GPU.
defaults:
  - override /hydra/launcher: ray

hydra:
  launcher:
    ray:
      init:
        include_dashboard: false
        logging_level: error
      remote:
        num_cpus: 1
        max_retries: 0
