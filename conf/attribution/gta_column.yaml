# GTA with one Gaussian for each position.
defaults: [gta, _self_]

by: column
