# Unmasks the positions from left to right.
defaults: [confidence, _self_]

order: left_to_right
