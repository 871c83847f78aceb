_target_: tracemark.Likelihood
draws: ${oc.select:scale.likelihood_draws,8}
