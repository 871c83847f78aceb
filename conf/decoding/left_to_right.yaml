defaults: [confidence, _self_]

order: left_to_right
