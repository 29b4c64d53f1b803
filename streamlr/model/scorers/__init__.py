"""The scorers, which turn a chunk of input into scores. A new one is a subclass of Scorer, and an entry of SCORERS."""

import importlib

from streamlr.model.scorers.base import Scorer

# By kind, which also names the module. A run imports only the one that it needs.
SCORERS = {"flat": "FlatScorer", "tree": "TreeScorer", "fasttext": "FastTextScorer"}


def scorer_type(kind: str) -> type[Scorer]:
    if kind not in SCORERS:
        raise ValueError("it has a kind of scorer that this streamlr does not know")
    return getattr(importlib.import_module(f"{__name__}.{kind}"), SCORERS[kind])
