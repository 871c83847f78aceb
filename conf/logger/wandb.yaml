enabled: true
project: null # WANDB_PROJECT, or else tracemark
entity: null
name: null # the job's overrides
group: null
tags: []
upload_weights: false
