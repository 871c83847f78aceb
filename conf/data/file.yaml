defaults: [_base, _self_]

_target_: tracemark.PromptFile
name: file
path: ???
column: ${experiment.recommended.column} # a name or dotted path: of the prompts; in experiment=corpus, of the texts
answer_column: answer
encoding: null # null reads UTF-8, and UTF-16 or UTF-32 with a BOM
format: null # null goes by the suffix; or jsonl, json, csv, tsv, parquet, text (one prompt) or lines
limit: null
prompt_tokens: null
shares: [0.25, 0.25, 0.25, 0.25]
