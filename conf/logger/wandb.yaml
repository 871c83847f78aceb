# Logs each job as a W&B run, which stays offline without a login.
enabled: true
project: null
entity: null
name: null
group: null
tags: []
upload_weights: false
