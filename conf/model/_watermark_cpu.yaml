# What `scale=cpu` means in a watermark study.
defaults: [modernbert]
