defaults: [wandb, _self_]

enabled: false
