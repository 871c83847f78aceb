defaults: [gta, _self_]

_target_: tracemark.BlackBox
