# @package _global_
# TPR against perplexity, with repetition beside it, as strength is swept.
defaults:
  - _watermark_study
  - _self_

experiment:
  name: watermark_strength
  grid:
    method:
      - watermark=dgmark,listmark,pairmark watermark.strength=null,0.25,0.5,1,2
      - watermark=kgw,pattern_mark,dmark,eth,unigram,tango watermark.strength=1,2,3,5
      - watermark=gumbel
    attack: ["attack=none,delete"]
  views:
    - { _target_: evaluators.experiments.watermark.tables.Plot, name: quality, x: [ppl, distinct_bigrams] }
