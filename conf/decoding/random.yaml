defaults: [confidence, _self_]

order: random
