# @package _global_
# Strength against detection and perplexity. The twin of sweeps/watermark_strength.yaml.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: watermark
      data: c4
      watermark: dgmark,listmark,pairmark,kgw
      watermark.strength: 1,2,3,5
