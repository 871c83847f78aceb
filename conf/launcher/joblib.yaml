# @package _global_
# A sweep's jobs as parallel processes on this machine. Needs the joblib extra.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    n_jobs: ${tracemark.jobs_at_once:${device},${devices}} # as many as there are GPUs for; two on a CPU
    batch_size: 1 # or one worker may be handed several long jobs while others are idle
