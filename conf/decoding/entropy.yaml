defaults: [confidence, _self_]

order: entropy
