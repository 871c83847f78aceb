_target_: tracemark.PerplexityScorer
