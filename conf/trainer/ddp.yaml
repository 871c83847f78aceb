# @package _global_
# The paper's recipe on every GPU: each device holds the whole model.
defaults: [paper@trainer, _self_]

trainer:
  strategy: ddp
devices: auto
