_target_: tracemark.Paste
rate: 0.5
