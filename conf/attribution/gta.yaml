_target_: bench.attribution.gta.GTA
by: cell
sigma_floor: 0.1
