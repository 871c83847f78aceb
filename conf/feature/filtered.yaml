_target_: bench.attribution.features.Filtered
