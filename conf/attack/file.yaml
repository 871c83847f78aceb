# An outside attacker's rewrites of a run's attacked.jsonl.
_target_: tracemark.AttackFromFile
path: ???
column: text
encoding: null
format: null
recommended: { human_texts: 0 } # that file does not hold them
