# Unmasks the position whose distribution has the least entropy.
defaults: [confidence, _self_]

order: entropy
