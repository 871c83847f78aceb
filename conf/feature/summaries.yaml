_target_: bench.attribution.features.Summaries
