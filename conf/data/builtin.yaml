# Needs no download: generated word problems, or model-written prose prompts.
defaults: [_base, _self_]

_target_: tracemark.BuiltinPrompts
name: builtin
subset: ${experiment.recommended.builtin}
shares: [0.1, 0.1, 0.4, 0.4]
