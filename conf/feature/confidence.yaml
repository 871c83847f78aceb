_target_: tracemark.Confidence
