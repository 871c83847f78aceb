_target_: bench.attacks.base.NoAttack
