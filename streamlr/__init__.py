"""A streaming text classifier: fast, accurate with no tuning, in fixed memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamlr.api import preview
    from streamlr.errors import DataError, GateError, OptionError, StreamlrError
    from streamlr.model.model import Model, load
    from streamlr.training.train import train
    from streamlr.vectors.index import Vectors

__version__ = "1.0.0"
__all__ = ["DataError", "GateError", "Model", "OptionError", "StreamlrError", "Vectors", "load", "preview", "train"]

_HOMES = {"Model": "model.model", "load": "model.model", "train": "training.train", "Vectors": "vectors.index"}
_HOMES |= {"preview": "api"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a command pays only for what it runs.
    if name == "sklearn":
        return importlib.import_module("streamlr.sklearn")
    if name not in __all__:
        raise AttributeError(f"module 'streamlr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"streamlr.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
