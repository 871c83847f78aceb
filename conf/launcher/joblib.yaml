# @package _global_
# A sweep's jobs as parallel processes on this machine. Needs the joblib extra.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    n_jobs: 2
