# @package _global_
# Table 2: how far AUC moves while α, β or γ is swept.
defaults:
  - _attribution_study
  - _self_
  - override /length: _t64_b64

experiment:
  name: attribution_effects
  grid:
    scenario: ["scenario=ira,cca,cma"]
    swept:
      - ""
      - effects.alpha=5,6,7,8,9,10,11,12,13,14,15
      - effects.beta=0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1.0
      - effects.gamma=1.5,1.6,1.7,1.8,1.9,2.0,2.1,2.2,2.3,2.4,2.5
  views:
    - _target_: tracemark.EffectSweepView
