# The paper's recipe on every GPU: weights, gradients and the optimiser's state are sharded.
defaults: [paper, _self_]

strategy: fsdp
suggests: { devices: auto }
