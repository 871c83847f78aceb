_target_: tracemark.GTA
by: cell
sigma_floor: 0.1
