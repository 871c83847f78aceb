# @package _global_
# dgMARK's Figure 15: the lengths of answers, by block length. No answer is dropped.
defaults:
  - _dgmark_study
  - _self_

experiment:
  name: dgmark_figure15
  grid:
    sampling: ["sampling=model,steady"]
    block: ${scale.dgmark.blocks}
  views:
    - _target_: tracemark.TableView
      name: figure15
      detectors: [z]
      metrics: [answer_tokens, ppl]
  distributions:
    - _target_: tracemark.BoxPlotView
      name: figure15
      of: answer_tokens

min_tokens: 0
