"""A sentence encoder: from texts to unit vectors."""

from collections.abc import Sequence
from functools import lru_cache, partial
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
from tracemark.bench.models.network_size import NetworkSize
from tracemark.bench.models.own_code import LOCAL_CODE, require_local_code
from tracemark.bench.settings import Method
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.stages import NoStore
from tracemark.bench.workspace import Workspace

VERSION = 1
BARE_TEXT = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}  # so, no chat template
ALTERING = ("do_lower_case", "default_prompt_name", "truncate_dim", "processing_kwargs")  # an encoder's settings


class SentenceEncoder(Method):
    """A sentence-transformers checkpoint. One that lists no modules is pooled by the mean.

    Vectors have unit length, and an empty text's is 0. Text past the encoder's context is not read.
    """

    kind = "sentence_encoder"
    path: str
    """The sentence encoder's hub id or folder."""

    def vector(self, text: str) -> np.ndarray:
        """One text's, on the CPU, as a detector needs it. The weights stay loaded."""
        return _vector(self.path, text)

    def embed(self, workspace: Workspace, texts: Sequence[str]) -> np.ndarray:
        """On the job's device, and stored."""
        identity = self.numerics(workspace)
        folder = hub.locate(_located(self.path))

        def work(batch: list[int]) -> Arrays:
            encoder = workspace.resident(identity, lambda: _load(workspace, folder, "modules" in identity))
            return {"vector": _encode(encoder, self.path, [texts[index] for index in batch])}

        compute = partial(workspace.in_batches, "embed", lengths=list(map(len, texts)), work=work)
        stage = workspace.store.stage("embed", identity)
        vectors = stage.collect([digest(text) for text in texts], compute)["vector"]
        is_filled = np.array([bool(text.strip()) for text in texts])
        return np.where(is_filled[:, None], vectors, 0)

    def numerics(self, workspace: Workspace) -> dict[str, Any]:
        """All that decides its vectors. It fetches the weights."""
        model = self.model(workspace)
        identity = {"version": VERSION, **model.numerics}
        own = _own_modules(hub.locate(model.path), hub.locate_modules(model.path))
        return identity | {"modules": own} if own else identity

    def model(self, workspace: Workspace) -> AuxiliaryModel:
        return AuxiliaryModel(workspace, _located(self.path))


def _located(path: str) -> str:
    return str(tiny.Tiny(name=path).folder()) if path == tiny.PATH else path


@lru_cache(maxsize=1 << 14)  # a text is tested under several keys and detectors
def _vector(path: str, text: str) -> np.ndarray:
    vector = _encode(_on_the_cpu(path), path, [text])[0] * bool(text.strip())
    vector.setflags(write=False)
    return vector


@lru_cache(maxsize=1)
def _on_the_cpu(path: str) -> Any:
    place = _located(path)
    folder = hub.locate(place)
    own = _own_modules(folder, hub.locate_modules(place))
    return _load(Workspace(NoStore(), torch.device("cpu")), folder, bool(own))


def _encode(encoder: Any, path: str, texts: list[str]) -> np.ndarray:
    given = [text or " " for text in texts]
    vectors = encoder.encode(given, batch_size=len(given), normalize_embeddings=True, show_progress_bar=False)
    if not np.isfinite(vectors).all():
        raise TracemarkError(f"the sentence encoder {path} gave NaN or infinite vectors. Check its weights")
    return vectors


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
