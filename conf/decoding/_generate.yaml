# The default of `experiment=generate`: by confidence, unless its default sampling brings an order of its own.
defaults: [confidence, _self_]

order: ${oc.select:sampling.order,confidence}
