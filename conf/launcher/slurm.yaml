# @package _global_
# A Slurm array, with one task for each of a job's devices. Needs the submitit extra and a store that all nodes see.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 1440
    nodes: ${nodes}
    tasks_per_node: ${devices}
    gpus_per_node: ${devices}
    cpus_per_task: 8
    mem_gb: 96
    array_parallelism: 16
    max_num_timeout: 10 # a job that runs out of time is queued again, and resumes from the store
