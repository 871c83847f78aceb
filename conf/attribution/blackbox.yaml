defaults: [gta, _self_]

_target_: bench.attribution.gta.BlackBox
