# Gaussian-Trajectory Attribution: the log-likelihood under a Gaussian for each step and position.
_target_: tracemark.GTA
by: cell
sigma_floor: 0.1
