"""How much of a text an attack kept."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tracemark.bench.auxiliary_model import AuxiliaryModel
from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.devices import out_of_memory
from tracemark.bench.execution.packed import pack_linears
from tracemark.bench.hashing import digest, file_digest
from tracemark.bench.models import hub, tiny
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.network_size import NetworkSize
from tracemark.bench.models.own_code import LOCAL_CODE, require_local_code
from tracemark.bench.settings import Settings
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.stats.intervals import Metrics, fields, ratio

VERSION = 1
BARE_TEXT = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}  # so, no chat template
ALTERING = ("do_lower_case", "default_prompt_name", "truncate_dim", "processing_kwargs")  # an encoder's settings


class Similarity(Settings):
    path: str | None
    """A sentence encoder. One that lists no modules is pooled by the mean. None leaves `meaning_kept` out."""

    def fetch(self, workspace: Workspace) -> None:
        if self.path and self.path != tiny.PATH:
            _ = AuxiliaryModel(workspace, self.path).numerics
            hub.locate_modules(self.path)

    def kept(self, workspace: Workspace, codec: Codec, before: Sequence[str], after: Sequence[str]) -> Metrics:
        """The mean cosine between each text and its attacked form, and the share of tokens still in order."""
        pairs = [(codec.encode(old), codec.encode(new)) for old, new in zip(before, after, strict=True)]
        matches = (SequenceMatcher(None, *pair, autojunk=False).get_matching_blocks() for pair in pairs)
        common = [sum(block.size for block in blocks) for blocks in matches]
        metrics = fields("tokens_kept", ratio(np.array(common), np.array([len(old) for old, _ in pairs]), (0, 1)))
        if self.path is None:
            return metrics | fields("meaning_kept")
        old, new = np.split(self.embed(workspace, [*before, *after]), 2)
        return metrics | fields("meaning_kept", ratio((old * new).sum(1), limits=(-1, 1)))

    def embed(self, workspace: Workspace, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors; an empty text's is 0. Text past the encoder's context is not read."""
        assert self.path is not None
        model = AuxiliaryModel(
            workspace, str(tiny.Tiny(name=self.path).folder()) if self.path == tiny.PATH else self.path
        )
        identity = {"version": VERSION, **model.numerics}
        folder = hub.locate(model.path)
        if own := _own_modules(folder, hub.locate_modules(model.path)):
            identity["modules"] = own

        def work(batch: list[int]) -> Arrays:
            encoder = workspace.resident(identity, lambda: _load(workspace, folder, bool(own)))
            given = [texts[index] or " " for index in batch]
            options = {"batch_size": len(batch), "normalize_embeddings": True, "show_progress_bar": False}
            vectors = encoder.encode(given, **options)
            if not np.isfinite(vectors).all():
                raise TracemarkError(f"meaning.path={self.path} gave NaN or infinite vectors. Check its weights")
            return {"vector": vectors}

        compute = partial(workspace.in_batches, "embed", lengths=list(map(len, texts)), work=work)
        stage = workspace.store.stage("embed", identity)
        vectors = stage.collect([digest(text) for text in texts], compute)["vector"]
        is_filled = np.array([bool(text.strip()) for text in texts])
        return np.where(is_filled[:, None], vectors, 0)


def _own_modules(folder: Path, modules: list[tuple[str, Path]]) -> str | None:
    """A digest of the modules' files, which the fingerprint leaves out. None if they only take the mean."""
    if not modules or _takes_the_mean(folder, modules):
        return None
    files = (file for _, inner in modules if inner != folder for file in inner.rglob("[!.]*") if file.is_file())
    return digest({file.relative_to(folder).as_posix(): file_digest(file) for file in files})


def _takes_the_mean(folder: Path, modules: list[tuple[str, Path]]) -> bool:
    """Read from the files, so that stored vectors are served without loading the encoder."""
    if [kind for kind, _ in modules] not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return False
    pooling = hub.stored_json(modules[1][1] / "config.json")
    modes = pooling.get("pooling_mode") or [key for key, on in pooling.items() if on and key.startswith("pooling_mode")]
    settings = hub.stored_json(folder / "sentence_bert_config.json")
    settings |= hub.stored_json(folder / "config_sentence_transformers.json")
    altered = any(map(settings.get, ALTERING)) or "message" in settings.get("modality_config", ())
    return modes in ("mean", ["mean"], ["pooling_mode_mean_tokens"]) and not altered


def _load(workspace: Workspace, folder: Path, own_modules: bool) -> Any:
    from safetensors import SafetensorError
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    workspace.require_room(str(folder), NetworkSize.of(hub.load_config(folder)), "float32")
    require_local_code(hub.stored_config(folder), folder)
    hub.load_tokenizer(folder)  # refuses an empty one
    weights = {"model_kwargs": {"dtype": torch.float32, "use_safetensors": True, **LOCAL_CODE}}
    options = {"device": str(workspace.device), "local_files_only": True, "trust_remote_code": False}
    try:
        if own_modules:
            encoder = SentenceTransformer(str(folder), **weights, **options)
        else:  # built here, it reads up to the network's context, and never pools a causal LM by its last token
            body = Transformer(str(folder), modality_config=BARE_TEXT, module_output_name="token_embeddings", **weights)
            encoder = SentenceTransformer(modules=[body, Pooling(body.get_embedding_dimension(), "mean")], **options)
    except (OSError, ValueError, TypeError, ImportError, RuntimeError, SafetensorError) as error:
        if out_of_memory(error):
            raise
        raise TracemarkError(f"cannot load the sentence encoder in {folder}: {first_line(error)}") from error
    # The library leaves a missing weight random, and does not say which.
    hub.load_network(type(encoder.transformers_model), folder, ("head.", "decoder.", "position_ids"))
    pack_linears(encoder)
    return encoder
