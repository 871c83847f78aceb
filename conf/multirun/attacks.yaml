# @package _global_
# Three watermarks under four attacks, at four rates. The twin of sweeps/attacks.yaml.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: watermark
      data: c4
      watermark: dgmark,listmark,kgw
      attack: delete,insert,substitute,rewrite
      attack.rate: 0.1,0.2,0.3,0.4
