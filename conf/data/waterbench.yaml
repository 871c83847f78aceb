defaults: [_base, _self_]

_target_: tracemark.WaterBench
name: waterbench
subset: all
shares: ${oc.select:experiment.recommended.waterbench_shares,[0.0,0.2,0.4,0.4]}
