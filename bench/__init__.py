"""What is under test. The names below are the public ones, and docs/api.md describes them."""

from bench.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    {
        "errors": "TracemarkError",
        "watermarks.base": "Rule Watermark signed",
        "watermarks.keys": "Key lookup mix below",
        "watermarks.detectors": "Cells NO_CELL Detector Evidence distinct_binomial",
        "watermarks.order": "Order",
        "watermarks.bias": "Bias",
        "decoding.steering": "Step",
        "attacks.base": "Attack Means",
        "attribution.base": "Scorer Candidate Fitted",
        "attribution.features": "Feature DDM",
        "attribution.gta": "GTA",
        "attribution.trajectories": "Trajectories load_trajectories",
        "models.base": "Model Denoiser",
        "models.codec": "Codec",
        "models.masked_lm": "MaskedLM",
        "models.decoder": "Decoder",
    },
)
