_target_: tracemark.Crop
rate: 0.5
