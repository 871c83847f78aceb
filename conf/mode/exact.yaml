# The same tokens as the published samplers. Every other mode changes the output.
cache: none
threshold: ${model.recommended.threshold} # a block-causal model's own sampler has one
