# As an experiment's default, which a block-causal model's own block length beats.
defaults: [t64_b32, _self_]

block: ${oc.select:model.block,32}
