_target_: bench.attribution.summaries.Summaries
