# @package _global_
# A second test model, so that scenario=cma needs no download.
defaults: [tiny, _self_]

model:
  name: tiny_deep
  layers: 3
  recommended:
    rival: tiny
