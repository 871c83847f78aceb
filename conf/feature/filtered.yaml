_target_: tracemark.Filtered
