_target_: tracemark.Distance
