_target_: bench.attacks.edits.Edit
operation: substitute
unit: token # or word
rate: 0.2
