# Logs nothing to W&B.
defaults: [wandb, _self_]

enabled: false
