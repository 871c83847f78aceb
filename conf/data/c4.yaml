defaults: [_base, _self_]

_target_: tracemark.C4
name: c4
subset: realnewslike
pages: 2000
prompt_characters: 300
shares: [0.15, 0.15, 0.35, 0.35]
