_target_: bench.attribution.baselines.Distance
