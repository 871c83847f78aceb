"""The provenance of diffusion language models: which model wrote a text, and whether it carries a watermark.

    model, mark = tracemark.load_model("modernbert"), tracemark.load_watermark("dgmark", key="a secret")
    answers = tracemark.generate(model, ["The river rose"], watermark=mark)
    tracemark.detect(answers[0].text, mark, model)

Every name is imported when it is first used, so importing this loads no torch.
"""

from importlib import import_module
from typing import Any

from tracemark.packages import ours

_homes = {
    name: package
    for package in (ours("bench"), ours("evaluators"), import_module("tracemark.api"))
    for name in package.__all__
}
__all__ = sorted(_homes)


def __getattr__(name: str) -> Any:
    if name not in _homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_homes[name], name)


def __dir__() -> list[str]:
    return list(__all__)
