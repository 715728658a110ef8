"""Every kind that podwake records: those that the modules of this package list in `KINDS`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from podwake import kinds
from podwake.kinds.base import Object
from podwake.kinds.declaration import Kind

_DEPEND_ON_REGISTRY = ("registry", "paths")

KINDS: dict[str, Kind[Any]] = {
    kind.name: kind
    for module in iter_modules(kinds.__path__)
    if module.name not in _DEPEND_ON_REGISTRY
    for kind in getattr(import_module(f"{kinds.__name__}.{module.name}"), "KINDS", ())
}
TYPES: dict[str, type[Object]] = {name: kind.record for name, kind in KINDS.items()}
