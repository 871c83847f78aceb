_target_: bench.attacks.edits.Edit
operation: insert
unit: token # or word
rate: 0.2
