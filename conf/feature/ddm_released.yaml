defaults: [ddm, _self_]

variant: released
