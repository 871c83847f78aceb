_target_: tracemark.History
