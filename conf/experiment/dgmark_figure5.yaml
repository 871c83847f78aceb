# @package _global_
# dgMARK's Figures 5 to 7: the match rate in sliding windows, under edits.
defaults:
  - _dgmark_study
  - _self_

experiment:
  name: dgmark_figure5
  grid:
    attack:
      - attack=none
      - attack=delete,insert,substitute attack.unit=id attack.rate=0.1,0.2,0.3,0.4
  distributions:
    - _target_: tracemark.MatchRateView
      name: figure5
      window: 32
