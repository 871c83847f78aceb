_target_: tracemark.Crop
rate: 0.5 # the share lost
