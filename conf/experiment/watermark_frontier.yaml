# @package _global_
# Each watermark's quality-detectability curve: TPR against quality cost, read at equal budgets.
defaults:
  - _published_protocol
  - _every_watermark
  - _self_

experiment:
  temperatures: ${scale.frontier_temperatures}
  _target_: tracemark.FrontierExperiment
  name: watermark_frontier
  cost: ppl_ratio
  budgets: null
  bigram_drop: 0.03
  added_strengths: 2
  strengths:
    order: [0.5, 1, 2, null]
    bias: [0.5, 1, 2, 4]
  grid:
    preset: ["watermark=${experiment.watermarks}"]
    attack: [attack=none, attack=delete attack.rate=0.3, attack=substitute attack.rate=0.3, attack=paraphrase]

keys: 16
validate_marks: false
