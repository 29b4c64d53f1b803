"""A scorer of which only some outputs are left, since the other labels were retired."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.text.normalize import TokenTable
from streamlr.heads.base import Side
from streamlr.model.scorers import scorer_type
from streamlr.model.scorers.base import Breakdown, Scorer
from streamlr.options import RecipeOptions
from streamlr.system.sections import Sections
lazy from streamlr.vectors.index import Vectors


class Selection(Scorer):
    """The other outputs' weights stay in the file until the model is continued."""

    def __init__(self, whole: Scorer, outputs: int, kept: Sequence[int]) -> None:
        """`whole` has so many outputs."""
        if len(set(kept)) < len(kept) or not all(type(output) is int and 0 <= output < outputs for output in kept):
            raise ValueError("its selection of outputs is malformed")
        self.whole, self._outputs, self.kept = whole, outputs, np.array(kept, int)
        self.kind, self.is_converted = whole.kind, whole.is_converted

    @classmethod
    def of(cls, scorer: Scorer, outputs: int, kept: np.ndarray) -> Selection:
        if isinstance(scorer, Selection):
            return cls(scorer.whole, scorer._outputs, scorer.kept[kept].tolist())
        return cls(scorer, outputs, kept.tolist())

    @property
    def token_table(self) -> TokenTable | None:
        return self.whole.token_table

    @property
    def knows_words(self) -> bool:
        return self.whole.knows_words

    @property
    def reads_dense_rows(self) -> bool:
        return self.whole.reads_dense_rows

    def scores(self, features: Column | np.ndarray, word_counts: np.ndarray | None = None) -> np.ndarray:
        return self.scores_and_blanks(features, word_counts)[0]

    def scores_and_blanks(
        self, features: Column | np.ndarray, word_counts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        scores, is_blank = self.whole.scores_and_blanks(features, word_counts)
        return scores.take(self.kept, axis=1), is_blank

    def scores_of_one(self, text: bytes) -> bytes | None:
        scores = self.whole.scores_of_one(text)
        return scores and np.frombuffer(scores, np.float32)[self.kept].tobytes()

    def breakdown(self, cell: bytes, output: int) -> Breakdown:
        return self.whole.breakdown(cell, int(self.kept[output]))

    def strongest(self, sides: Sequence[Side], count: int) -> list[list[tuple[str, float]]]:
        return self.whole.strongest([side._replace(output=int(self.kept[side.output])) for side in sides], count)

    def describe(self) -> dict[str, Any]:
        return self.whole.describe()

    def index(self) -> Vectors | None:
        return self.whole.index()

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        facts, arrays = self.whole.stored()
        return facts | {"selection": {"outputs": self._outputs, "kept": self.kept.tolist()}}, arrays

    @classmethod
    def read(cls, sections: Sections, recipe: RecipeOptions, outputs: int, vectors: Vectors | None) -> Self:
        selection = sections.facts["scorer"].pop("selection")
        if len(selection["kept"]) != outputs:
            raise ValueError("its selection of outputs does not fit its labels")
        whole = scorer_type(sections.facts["scorer"]["kind"]).read(sections, recipe, selection["outputs"], vectors)
        return cls(whole, **selection)
