"""From Hydra's config to one job's checked, typed settings. Nothing here loads weights."""
