"""From Hydra's config to one job's checked, typed settings. Nothing here loads weights."""

from tracemark.evaluators.config import resolvers  # noqa: F401  the YAML files use them
