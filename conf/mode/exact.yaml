# The same tokens as the published samplers. Every other mode changes the output.
cache: none
threshold: ${oc.select:model.suggests.threshold,null} # a block-causal model's own sampler has one
