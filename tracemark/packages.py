"""Our other packages have common names, and a script's own folder comes first on Python's path."""

import sys
import warnings
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).parents[1]


def ours(name: str) -> ModuleType:
    """The package of that name beside this one, even where a `bench/` or `trainers/` of the user's would be found."""
    spec = PathFinder.find_spec(name, [str(ROOT)])
    assert spec and spec.loader and spec.origin
    found = find_spec(name)
    theirs = found and found.origin and not Path(found.origin).samefile(spec.origin)
    if name in sys.modules:
        if found and (theirs or not found.origin):
            raise ImportError(f"tracemark needs its own package '{name}', and {sys.modules[name]} has that name")
        return sys.modules[name]
    if found and theirs:
        warnings.warn(f"tracemark's own package '{name}' now hides {found.origin}", stacklevel=2)
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
