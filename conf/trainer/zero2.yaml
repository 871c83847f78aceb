# The paper's recipe on every GPU: DeepSpeed ZeRO-2, as in the paper, shards gradients and the optimiser's state.
defaults: [paper, _self_]

strategy: zero2
suggests: { devices: auto }
