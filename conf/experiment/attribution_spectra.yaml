# @package _global_
# Figures 3 and 18: singular values of two runs' DDMs.
defaults:
  - _attribution_study
  - _self_

experiment:
  name: attribution_spectra
  grid:
    length: [length=t32_b16, length=t32_b32]
  views:
    - _target_: tracemark.SpectraView
