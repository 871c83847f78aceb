_target_: bench.attribution.features.DDM
effects: ${effects}
variant: paper # Eq. 1
tolerance: 0.0
