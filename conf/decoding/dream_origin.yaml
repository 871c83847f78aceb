# Dream's `origin` sampler. Dream uses no blocks: add length.block=null.
defaults: [confidence, _self_]

sampler: dream
order: random
