_target_: bench.attribution.baselines.Perplexity
