# Uncached decoding, with the same tokens as the published samplers. Every other mode changes the output.
cache: none # the default of `decoding.cache`
threshold: ${model.recommended.threshold} # the default of `decoding.threshold`; a block-causal model's own sampler has one
