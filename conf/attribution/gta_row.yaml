# GTA with one Gaussian for each step.
defaults: [gta, _self_]

by: row
