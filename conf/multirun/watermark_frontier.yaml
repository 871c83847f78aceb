# @package _global_
# Watermarks at equal quality. The twin of sweeps/watermark_frontier.yaml.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: watermark_frontier
      watermark: dgmark,listmark,pairmark,kgw,pattern_mark,dmark,eth,unigram,tango,gumbel,racemark,synthid,bands
      experiment.budgets: 1.1,1.25,1.5
