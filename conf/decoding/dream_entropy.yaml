# Dream's `entropy` sampler. Dream uses no blocks: add length.block=null.
defaults: [confidence, _self_]

sampler: dream
order: entropy
