# @package _global_
# dgMARK's Figures 10 and 11: the size of the window, under DIPPER-1 and DIPPER-2.
defaults:
  - _dgmark_study
  - _self_
  - override /attack: _dipper_${scale}

experiment:
  name: dgmark_figure10
  windows: [8, 16, 32]
  grid:
    method: ["watermark=dgmark watermark.lookahead=1,3,5,8"]
    attack: ${scale.dgmark.paraphrases}
  views:
    - _target_: tracemark.TableView
      name: figure10
      printed: dgmark_figure10
      detectors: [window]
      metrics: [auc]
    - _target_: tracemark.PlotView
      name: figure10_auc
      detectors: [window]
      x: [lookahead]
      y: auc
