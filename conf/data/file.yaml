defaults: [_base, _self_]

_target_: tracemark.PromptFile
name: file
path: ???
column: ${experiment.recommended.column}
answer_column: answer
encoding: null
format: null
limit: null
prompt_tokens: null
shares: [0.25, 0.25, 0.25, 0.25]
