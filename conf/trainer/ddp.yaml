# The paper's recipe on every GPU: each device holds the whole model.
defaults: [paper, _self_]

strategy: ddp
suggests: { devices: auto }
