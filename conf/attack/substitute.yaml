_target_: tracemark.Edit
operation: substitute
unit: token # or word; or id, which is scored without passing through text
rate: 0.2
