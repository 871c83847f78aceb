# @package _global_
# The paper's recipe on every GPU: DeepSpeed ZeRO-2, as in the paper, shards gradients and the optimiser's state.
defaults: [paper@trainer, _self_]

trainer:
  strategy: zero2
devices: auto
