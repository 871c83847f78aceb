_target_: bench.attacks.edits.Crop
rate: 0.5 # the share lost
