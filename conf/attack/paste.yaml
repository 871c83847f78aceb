_target_: tracemark.Paste
rate: 0.5 # the surrounding text's share of the whole
