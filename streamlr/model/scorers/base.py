"""What every scorer offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.text.normalize import TokenTable
from streamlr.heads.base import Side
from streamlr.options import RecipeOptions
from streamlr.system.sections import Sections
lazy from streamlr.vectors.index import Vectors


class Share(NamedTuple):
    """What some neighbouring tokens add to a score, or another column."""

    kind: str
    first_token: int
    tokens: int
    amount: float
    name: str = ""  # of a column's feature


class Breakdown(NamedTuple):
    """The bias and the shares add up to the score."""

    tokens: list[bytes]
    shares: list[Share]
    bias: float


class Scorer(ABC):
    """It never changes, so any number of threads may share one."""

    kind: str
    is_converted: bool = False  # another program trained it, so its model has no recipe or history
    may_be_mapped: ClassVar[bool] = False  # it calls Sections.expect_unchanged after each use of its arrays

    @property
    def token_table(self) -> TokenTable | None:
        """None if its tokens stand in the text as they are."""
        return None

    @property
    @abstractmethod
    def knows_words(self) -> bool:
        """Whether its counts of unknown words mean anything."""

    @property
    def reads_dense_rows(self) -> bool:
        return False

    @abstractmethod
    def scores(self, features: Column | np.ndarray, word_counts: np.ndarray | None = None) -> np.ndarray:
        """For a chunk of texts or dense rows. word_counts[row] gets the row's words, and how many are unknown."""

    def scores_and_blanks(
        self, features: Column | np.ndarray, word_counts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Also marks the rows that have no known feature, where their scores mean nothing."""
        scores = self.scores(features, word_counts)
        return scores, np.zeros(len(scores), bool)

    def scores_of_one(self, text: bytes) -> bytes | None:
        """The bytes of one short text's scores, where that is quicker than `scores` and the text is not blank."""
        return None

    @abstractmethod
    def breakdown(self, cell: bytes, output: int) -> Breakdown: ...

    @abstractmethod
    def strongest(self, sides: Sequence[Side], count: int) -> list[list[tuple[str, float]]]:
        """For each side, the spellings of the features that add most to its score, with what they add."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """For `info`."""

    def index(self) -> Vectors | None:
        """The index that it needs beside its file, if any. Raises DataError if that cannot be had."""
        return None

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The facts and the sections of its file."""

    @classmethod
    @abstractmethod
    def read(cls, sections: Sections, recipe: RecipeOptions, outputs: int, vectors: Vectors | None) -> Self:
        """Checks every shape. `vectors` is where the index is now, if it needs one."""
