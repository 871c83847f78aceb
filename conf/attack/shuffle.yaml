_target_: tracemark.Shuffle
