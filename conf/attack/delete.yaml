# Deletes a share of the tokens or words.
_target_: tracemark.Edit
operation: delete
unit: token
rate: 0.2
