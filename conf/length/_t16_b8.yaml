# As an experiment's default, which a block-causal model's own block length beats.
defaults: [t16_b8, _self_]

block: ${oc.select:model.block,8}
