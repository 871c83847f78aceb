"""`attack`."""

from collections.abc import Iterable
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, overload

from tracemark.api.arguments import File, is_one_text, option, records, workspace
from tracemark.api.generation import Answer
from tracemark.api.models import LoadedModel, loaded
from tracemark.bench.attacks.base import Attack, Means
from tracemark.bench.attacks.dipper import Dipper
from tracemark.bench.downloads import fetched_by
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import own_notices
from tracemark.evaluators.config.run_config import RunConfig


@overload
def attack(texts: str | Answer, name: str | Attack, model: LoadedModel, **settings: Any) -> str: ...
@overload
def attack(texts: Iterable[str | Answer], name: str | Attack, model: LoadedModel, **settings: Any) -> list[str]: ...
@own_notices()
def attack(
    texts: str | Answer | Iterable[str | Answer],
    name: str | Attack,
    model: LoadedModel,
    *,
    seed: int = 0,
    donors: Iterable[str] = (),
    store: File | None = None,
    **settings: Any,
) -> str | list[str]:
    """Edit a text, or each of many, as `attack=` does in a run.

        attack(answers, "delete", model, rate=0.3)

    Args:
        texts: Strings, or answers from `generate`.
        name: An option of `attack=`, ours or in your own `conf/attack`; or an `Attack`.
        model: Its tokenizer says what a token is. Its weights are not read. An attack that runs a model of its own
            takes this one's device, and a paraphraser its dtype too.
        seed: Equal texts are attacked alike under one seed.
        donors: Other texts, for `paste` to set each one among.
        store: A stage store's folder, for the attacks that run a model. Without it nothing is written.
        **settings: Its `attack.*` keys, such as `rate` and `unit`.
    """
    defaults = loaded(model).defaults
    if not isinstance(name, Attack):
        name = _with_attack(defaults, option("attack", name)).updated("attack", settings).attack
    elif settings:
        raise TracemarkError(f"an Attack has its own settings. Give {next(iter(settings))}= to {type(name).__name__}")
    if type(seed) is not int:
        raise TracemarkError(f"seed={seed!r:.40} is not an integer")
    others = [record.text for record in records(donors, "donor") if record.text.strip()]
    means = Means(workspace(store, model.device), model.codec, seed, others)
    with fetched_by(_fetching(name)) if isinstance(name, Dipper) else nullcontext():
        attacked = name.apply([record.text for record in records(texts, "text")], means)
    return attacked[0] if is_one_text(texts) else attacked


def _fetching(dipper: Dipper) -> list[str]:
    """Its files are not those of a plain model, which the error would otherwise name."""
    revision = [f"attack.revision='{dipper.revision}'"] if dipper.revision else []
    return ["experiment=watermark", "model=tiny", "attack=dipper", f"attack.path={dipper.path}", *revision]


@lru_cache(maxsize=32)
def _with_attack(defaults: RunConfig, override: str) -> RunConfig:
    """Composing takes longer than most attacks, and a caller may attack one text at a time."""
    return defaults.recomposed([override, *defaults.overrides])
