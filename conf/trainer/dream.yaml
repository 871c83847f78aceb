# The paper's recipe with Dream's own loss.
defaults: [paper, _self_]

weighting: cart
trim: true
pad_to: null
