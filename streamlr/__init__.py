"""A streaming text classifier: fast, accurate with no tuning, in fixed memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamlr.api.inspecting import preview
    from streamlr.api.judging import compare
    from streamlr.api.training import audit, cv, train, tune
    from streamlr.errors import DataError, GateError, OptionError, StreamlrError
    from streamlr.model.model import Model, load
    from streamlr.vectors.index import Vectors

__version__ = "2.0.0"
__all__ = [
    "DataError",
    "GateError",
    "Model",
    "OptionError",
    "StreamlrError",
    "Vectors",
    "audit",
    "compare",
    "cv",
    "load",
    "preview",
    "train",
    "tune",
]

_HOMES = {"Model": "model.model", "load": "model.model", "Vectors": "vectors.index"}
_HOMES |= {"preview": "api.inspecting", "compare": "api.judging"}
_HOMES |= dict.fromkeys(("audit", "cv", "train", "tune"), "api.training")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a command pays only for what it runs.
    if name == "sklearn":
        return importlib.import_module("streamlr.sklearn")
    if name not in __all__:
        raise AttributeError(f"module 'streamlr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"streamlr.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
