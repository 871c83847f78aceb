# Dream's `origin` sampler. For its own defaults, add `length.block=null decoding.top_k=50`.
defaults: [confidence, _self_]

sampler: dream
order: random
