# Unmasks the positions in random order.
defaults: [confidence, _self_]

order: random
