# @package _global_
# dgMARK's Figures 2, 3 and 12 to 14: the window detector under edits and paraphrase.
defaults:
  - _dgmark_study
  - _self_

experiment:
  name: dgmark_figure2
  grid:
    method: ["watermark=dgmark watermark.lookahead=1,3,5,8"]
    attack:
      - attack=none
      - attack=delete,insert,substitute attack.unit=id attack.rate=0.1,0.2,0.3,0.4
      - attack=paraphrase
  views:
    - _target_: tracemark.TableView
      name: figure2
      printed: dgmark_figure2
      detectors: [window]
      metrics: [auc]
    - _target_: tracemark.PlotView
      name: figure2_auc
      detectors: [window]
      x: [amount]
      y: auc
