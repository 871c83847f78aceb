# Unmasks the position whose two likeliest tokens differ most in probability.
defaults: [confidence, _self_]

order: margin
