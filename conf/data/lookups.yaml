# Needs no download: the problems of task=builtin, with the task's own fine-tuning part.
defaults: [_base, _self_]

_target_: tracemark.Lookups
name: lookups
drills: ${model.recommended.drills}
prompt_tokens: null
shares: [0.0, 0.3, 0.2, 0.5] # of the 2,000 held-out problems
