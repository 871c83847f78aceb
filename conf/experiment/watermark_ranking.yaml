# @package _global_
# Every preset: clean, paraphrased, and with a fifth of its tokens deleted.
defaults:
  - _watermark_study
  - _every_watermark
  - _self_

experiment:
  name: watermark_ranking
  grid:
    preset: ["watermark=${experiment.watermarks}", "watermark=gumbel decoding.top_k=null", watermark=dgmark_unkeyed]
    attack: ["attack=none,paraphrase,delete"]
  views:
    - _target_: tracemark.evaluators.experiments.watermark.tables.Ranking
