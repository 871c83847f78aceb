# @package _global_
# The DDM's effect values. The twin of sweeps/effect_values.yaml.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: attribution
      data: gsm8k
      effects.alpha: 1,10,100
      effects.beta: 0.1,0.5,2
      effects.gamma: 0.5,2,8
