# @package _global_
# submitit on this machine, to rehearse a Slurm sweep. It starts all the jobs at once. Needs the submitit extra.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 1440
