# Inserts random tokens or words.
_target_: tracemark.Edit
operation: insert
unit: token
rate: 0.2
