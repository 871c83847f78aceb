_target_: tracemark.Summaries
