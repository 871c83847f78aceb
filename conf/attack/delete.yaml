_target_: bench.attacks.edits.Edit
operation: delete
unit: token # or word
rate: 0.2
