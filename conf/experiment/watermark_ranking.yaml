# @package _global_
# Every preset: clean, paraphrased, and with a fifth of its tokens deleted.
defaults:
  - _watermark_study
  - _as_published
  - _self_

experiment:
  name: watermark_ranking
  grid:
    preset: ["${experiment.suggests.presets.0}", "${experiment.suggests.whole_softmax}", watermark=dgmark_unkeyed]
    attack: ["attack=none,paraphrase,delete"]
  views:
    - _target_: tracemark.evaluators.experiments.watermark.tables.Ranking
