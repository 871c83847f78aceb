_target_: bench.attacks.edits.Truncate
tokens: 32
