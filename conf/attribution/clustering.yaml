_target_: bench.attribution.baselines.Clustering
eps: 0.8
min_points: 20
