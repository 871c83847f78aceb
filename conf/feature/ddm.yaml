_target_: tracemark.DDM
effects: ${effects}
variant: paper # Eq. 1
tolerance: 0.0
