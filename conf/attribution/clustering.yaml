_target_: tracemark.Clustering
eps: 0.8
min_points: 20
