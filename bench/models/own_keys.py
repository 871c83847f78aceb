"""The keys of a family's own config. One that would change the network, and that we do not follow, is refused."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice

OF_A_NETWORK = re.compile(
    "rope|yarn|scal|norm|bias|att(n|ention)|window|expert|quant|clip|cap|act|emb|logit|layer|causal"
)
HARMLESS = re.compile(
    r"_.*|.*(_token_id|dropout|_version)|init.*|output_.*|architectures|auto_map|(torch_)?dtype|use_cache|return_dict"
    r"|id2label|label2id|tie_word_embeddings|attn_implementation|name_or_path"
)


@dataclass(frozen=True)
class OwnKeys:
    followed: str
    """Those that are translated for the native class, or that change nothing but rounding. Spaces part them."""
    only: Mapping[str, tuple[Any, ...]]
    """The values that the native class can reproduce. Of a key that is not listed, only one that switches it off."""

    def check(self, config: Mapping[str, Any], path: str) -> None:
        plain_rope = {"rope_type": "default", "rope_theta": config.get("rope_theta")}
        for key, value in config.items():
            if key in self.followed.split() or HARMLESS.fullmatch(key) or value == plain_rope:
                continue
            changes_network = value and OF_A_NETWORK.search(key)
            if key in self.only:
                changes_network = value not in self.only[key]
            if changes_network:
                raise TracemarkError(
                    f"the config of {path} sets {key}={value!r}, which tracemark's own implementation of this network "
                    "does not support. Convert the checkpoint to a Llama or Qwen one, or bring your own model class"
                )
            if value and key not in self.only:
                notice(f"the config of {path} has the unknown key '{key}', which is taken not to change the network")
