"""The scorers, which turn a chunk of input into scores. A new one is a subclass of Scorer, and an entry of SCORERS."""

from streamlr.model.scorers.base import Scorer
from streamlr.model.scorers.flat import FlatScorer

SCORERS: dict[str, type[Scorer]] = {scorer.kind: scorer for scorer in [FlatScorer]}
