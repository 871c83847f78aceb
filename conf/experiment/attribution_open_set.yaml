# @package _global_
# "None of these": each of a family's three variants plays the outsider in turn.
defaults:
  - _attribution_study
  - _self_
  - override /scenario: family

experiment:
  name: attribution_open_set
  grid:
    scorer: [attribution=gta, attribution=replay]
  views:
    - _target_: tracemark.OpenSetView
