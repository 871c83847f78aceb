defaults: [confidence, _self_]

order: margin
