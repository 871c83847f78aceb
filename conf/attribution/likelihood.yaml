_target_: bench.attribution.likelihood.Likelihood
draws: ${oc.select:scale.likelihood_draws,8}
