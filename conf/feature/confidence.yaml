_target_: bench.attribution.features.Confidence
