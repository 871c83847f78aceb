# @package _global_
# Scenarios, features and scorers. The twin of sweeps/attribution_grid.yaml.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: attribution
      data: gsm8k
      scenario: ira,cca,cma
      feature: ddm,filtered,confidence
      attribution: gta,distance,logistic
