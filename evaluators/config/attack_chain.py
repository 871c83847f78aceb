"""A chain's links are written as options of `attack=`. Here they become those options' nodes."""

from typing import Any

from omegaconf import OmegaConf

from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.compose import Config
from tracemark.evaluators.config.hydra_scope import explained
from tracemark.evaluators.config.search_path import options

CHAIN = "tracemark.Chain"


def with_links(config: Config, node: Any) -> Any:
    """Any other attack's node is returned as it is."""
    if not isinstance(node, dict) or node.get("_target_") != CHAIN:
        return node
    if not isinstance(links := node.get("links"), list):
        raise TracemarkError(f"attack.links={links} is not a list. Write it as 'attack.links=[paraphrase,delete]'")
    return node | {"links": [with_links(config, _link(config, link)) for link in links]}


def _link(config: Config, link: Any) -> dict[str, Any]:
    """Its defaults follow the job's model, as they would if it were the job's only attack."""
    settings = dict(link) if isinstance(link, dict) else {"name": link}
    if "_target_" in settings:
        return settings
    if (name := settings.pop("name", None)) not in (known := options()["attack"]):
        raise TracemarkError(
            f"attack.links holds {link}, which names no attack. Write NAME or {{name:NAME,rate:0.3}}, "
            f"with one of {', '.join(known)}"
        )
    with explained():
        whole = OmegaConf.create(config.values)
        whole.attack = config.option("attack", name).composed.attack
        node: Any = OmegaConf.to_container(whole.attack, resolve=True)
    return node | settings
