"""What the scorers that streamlr trains have in common: weights for n-grams, a bias, and perhaps a dense part."""

from abc import abstractmethod
from collections.abc import Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.text.keys import are_character_ngrams
from streamlr._kernels.text.normalize import TokenTable, token_table
from streamlr.errors import DataError
from streamlr.heads.base import Side
from streamlr.model.features import TextFeatures
from streamlr.model.scorers.base import Scorer
from streamlr.model.scorers.dense_part import DensePart
from streamlr.model.weights.store import WeightStore
from streamlr.options import RecipeOptions
from streamlr.reading.layout import Layout
from streamlr.system.sections import Sections, expect_finite
lazy from streamlr.model.fields import FieldFeatures
lazy from streamlr.vectors.encoder import Encoder
lazy from streamlr.vectors.index import Vectors


def read_parts(
    sections: Sections, recipe: RecipeOptions, store: WeightStore, own_facts: Set[str] = frozenset()
) -> tuple[TextFeatures, Any, np.ndarray, DensePart, dict[int, str]]:
    """The first arguments of an NgramScorer."""
    facts = sections.facts["scorer"]
    if facts.keys() - own_facts != {"kind", "weights", "token_table", "dense"} or facts["weights"] != store.kind:
        raise ValueError("its scorer has facts that this streamlr does not know")
    bias = sections.array("bias", np.float32, (store.outputs,))
    lines = sections.array("spellings", np.uint8, (None,)).tobytes().decode().split("\n")[:-1]
    spellings = dict(zip(sections.array("spelled_keys", np.uint32, (None,)).tolist(), lines, strict=True))
    columns = Layout.from_facts(sections.facts["layout"]).other_columns
    if "encoder" in sections.facts:
        columns = Encoder.from_facts(sections.facts["encoder"]).columns(columns)
    fields = FieldFeatures.read(sections, columns) if columns.names else None
    features = TextFeatures(recipe, token_table(facts["token_table"]), fields)
    dense = DensePart.read(sections, facts["dense"], store.outputs, columns.dense_width)
    return features, store, bias, dense, spellings


class NgramScorer(Scorer):
    def __init__(
        self,
        features: TextFeatures,
        store: WeightStore,
        bias: np.ndarray,
        dense: DensePart,
        spellings: dict[int, str] | None = None,
        vectors: Vectors | None = None,
    ) -> None:
        self.features, self.store, self.bias, self.dense = features, store, bias, dense
        self.spellings, self._vectors = spellings or {}, vectors

    @property
    def token_table(self) -> TokenTable:
        return self.features.token_table

    @property
    def knows_words(self) -> bool:
        return bool(self.features.options.ngrams or self.dense.index_id)

    @property
    def reads_text(self) -> bool:
        return self.dense.index_id is not None or not self.dense.dimension

    def scores(self, features: Column | np.ndarray, word_counts: np.ndarray | None = None) -> np.ndarray:
        return self.scores_and_blanks(features, word_counts)[0]

    @abstractmethod
    def scores_and_blanks(
        self, features: Column | np.ndarray, word_counts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def index(self) -> Vectors | None:
        return self._index

    @cached_property
    def _index(self) -> Vectors | None:
        if self.dense.index_id is None or self.dense.folded is not None:
            return None
        try:
            given = self._vectors or Vectors(self.dense.index_path or "")
        except (OSError, ValueError) as error:
            if isinstance(error, DataError):
                raise
            raise DataError(
                f"the model needs its index, {self.dense.index_path}; if it moved, pass --vectors"
            ) from None
        vectors = given.matching(self.dense.index_id, self.token_table)
        if vectors is None or vectors.dimension != self.dense.dimension:
            raise DataError(f"{given.path} is not the index that the model was trained with; see --vectors")
        return vectors

    def is_listed(self, keys: np.ndarray) -> np.ndarray:
        """Whole words say more than pieces of them, so pieces are listed only where there are no words."""
        return ~are_character_ngrams(keys) | self.features.are_fields(keys) | (not self.features.options.ngrams)

    @abstractmethod
    def strongest_keys(self, slots: np.ndarray, sides: Sequence[Side], count: int) -> list[list[tuple[int, float]]]:
        """For each side, the keys among these slots that add most to its score, with what they add."""

    def strongest(self, sides: Sequence[Side], count: int) -> list[list[tuple[str, float]]]:
        keys = np.fromiter(self.spellings, np.uint32)
        slots = self.store.table.find(keys[self.is_listed(keys)])
        found = self.strongest_keys(slots[slots > 0], sides, count)
        return [[(self.spellings[key], pull) for key, pull in side] for side in found]

    def describe(self) -> dict[str, Any]:
        return {
            "features": len(self.store),
            "weights": self.store.kind,
            "nonzero_weights": self.store.nonzero_weights(),
            "token_table": self.token_table.number,
            "vectors": self.dense.describe() if self.dense.dimension else None,
        }

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        dense_facts, dense_arrays = self.dense.stored()
        lines = "".join(f"{spelling}\n" for spelling in self.spellings.values()).encode()
        spelled: dict[str, np.ndarray] = {
            "spelled_keys": np.fromiter(self.spellings, np.uint32),
            "spellings": np.frombuffer(lines, np.uint8),
        }
        facts = {
            "kind": self.kind,
            "weights": self.store.kind,
            "token_table": self.token_table.number,
            "dense": dense_facts,
        }
        fields = self.features.fields.arrays() if self.features.fields else {}
        return facts, self.store.arrays() | {"bias": self.bias} | dense_arrays | fields | spelled

    def expect_sound(self) -> None:
        """Raises ValueError for what no training gives."""
        expect_finite(self.bias)
        self.dense.expect_sound()
