# @package _global_
# The paper's recipe on every GPU: weights, gradients and the optimiser's state are sharded.
defaults: [paper@trainer, _self_]

trainer:
  strategy: fsdp
devices: auto
