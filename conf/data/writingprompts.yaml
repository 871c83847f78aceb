defaults: [_base, _self_]

_target_: tracemark.WritingPrompts
name: writingprompts
rows: 2000
shares: [0.0, 0.02, 0.25, 0.73] # so that a copy of about 400 prompts still has dgMARK's 300 to test on
