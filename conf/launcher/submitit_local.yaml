# @package _global_
# submitit on this machine, to rehearse a Slurm sweep. Needs the submitit extra.
# It starts a process for every job at once, and each then waits for a free GPU.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 43200 # the wait counts too
  callbacks:
    gpus:
      _target_: tracemark.evaluators.runtime.local_gpus.CommandsGpus
