# The DDM as its authors' released code computes it.
defaults: [ddm, _self_]

variant: released
