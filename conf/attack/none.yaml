_target_: tracemark.NoAttack
