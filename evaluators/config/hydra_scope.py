"""Hydra has one state for the whole process. This lends it to us, and leaves a caller's own Hydra app as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, cast

from hydra import initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.upgrades import upgrade_step
from tracemark.evaluators.config.search_path import CONF, user_folders

_ours = ContextVar("Hydra is running our app", default=False)


class UserFolders(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in user_folders() if _ours.get() else ():
            search_path.append("user", f"file://{folder}")


@contextmanager
def our_app() -> Iterator[None]:
    """Within this, the Hydra that is running, or that starts, is ours."""
    Plugins.instance().register(UserFolders)
    token = _ours.set(True)
    try:
        yield
    finally:
        _ours.reset(token)


@contextmanager
def own_hydra(folder: Path = CONF) -> Iterator[Any]:
    """The Hydra of our running app; outside that, one that lasts for this block."""
    if _ours.get() and GlobalHydra.instance().is_initialized():
        yield GlobalHydra.instance().hydra
        return
    theirs = GlobalHydra.instance().hydra, VersionBase.instance().version_base, JobRuntime().conf.copy()
    GlobalHydra.instance().clear()
    try:
        with our_app(), initialize_config_dir(str(folder), "tracemark", "1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        GlobalHydra.instance().hydra, VersionBase.instance().version_base, JobRuntime().conf = theirs


@contextmanager
def running(whole: DictConfig) -> Iterator[None]:
    """As inside the job that `whole` describes, so that `${hydra:...}` resolves."""
    theirs = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(whole)
    try:
        yield
    finally:
        HydraConfig.instance().cfg = theirs


def require_groups() -> None:
    """A job whose config is one flat file, as a run saves it, cannot compose others that agree with it."""
    if _ours.get() and HydraConfig.initialized() and "experiment" not in HydraConfig.get().runtime.choices:
        raise TracemarkError(
            "this job varies its config, which a saved config does not allow. Give the overrides in its status.json"
        )


def job_state() -> DictConfig:
    """Hydra's part of the running job's config, for `resumed`."""
    return cast(DictConfig, HydraConfig.instance().cfg)


@contextmanager
def resumed(state: DictConfig) -> Iterator[None]:
    """In another process of a job: a Hydra that composes and resolves as the job's own does."""
    main = next(source.path for source in state.hydra.runtime.config_sources if source.provider == "main")
    HydraConfig.instance().cfg = cast(Any, state)
    with own_hydra(Path(main)):
        yield


@contextmanager
def explained() -> Iterator[None]:
    """Turns Hydra's and OmegaConf's errors into ours, on one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        message = " ".join(_explanation(error).split())
        raise TracemarkError(message + upgrade_step(message)) from error


def _explanation(error: Exception) -> str:
    if isinstance(error, MissingConfigException):
        if upgrade_step(error.missing_cfg_file or ""):  # the list would offer a study of a like name
            return f"Could not find '{error.missing_cfg_file}'"
        options = ", ".join(name for name in error.options or () if not name.startswith("_"))
        return f"Could not find '{error.missing_cfg_file}'" + (f". Choose from {options}" if options else "")
    if first_line(error).startswith("Could not override 'metrics'. No match"):
        return "a config folder has a folder named metrics/, which hides the key metrics=. Rename it to metric/"
    if isinstance(error, OverrideParseException):
        return f"cannot read the override {error.override}: {first_line(error)}"
    if isinstance(error.__cause__, ConfigAttributeError | ConfigKeyError):
        nested = _nested_keys(error.__cause__)
        advice = f"did you mean {' or '.join(nested)}?" if nested else "`tracemark run --cfg job` lists them"
        return f"{first_line(error)} There is no such key; {advice}"
    return first_line(error) if isinstance(error, OmegaConfBaseException) else str(error)


def _nested_keys(error: OmegaConfBaseException) -> list[str]:
    """The keys of the missing one's name that lie one level down, as `watermark.strength` does for `strength`."""
    groups = cast(dict[str, Any], OmegaConf.to_container(error.parent_node or OmegaConf.create()))
    above, name = str(error.full_key).removesuffix(str(error.key)), error.key
    return [f"{above}{group}.{name}" for group, keys in groups.items() if isinstance(keys, dict) and name in keys]
