# The quickstart's default, which a block-causal model's own block length beats.
defaults: [_t16_b8, _self_]

tokens: 8
