# Replaces a share of the tokens or words with random ones.
_target_: tracemark.Edit
operation: substitute
unit: token
rate: 0.2
