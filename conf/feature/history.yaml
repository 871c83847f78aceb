_target_: bench.attribution.features.History
