# Dream's `topk_margin` sampler. Dream uses no blocks: add length.block=null.
defaults: [confidence, _self_]

sampler: dream
order: margin
