_target_: tracemark.Truncate
tokens: 32
