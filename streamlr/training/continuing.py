"""Starting from an earlier model: its features keep their scales, and new features and labels join them."""

from dataclasses import asdict, fields
from typing import Any, NamedTuple

import numpy as np

from streamlr.errors import DataError, OptionError
from streamlr.heads import head_type
from streamlr.heads.base import Head
from streamlr.model.data import ModelData
from streamlr.model.scorers.flat import FlatScorer
from streamlr.options import FeatureOptions, Recipe, flag
from streamlr.training.job import Start
from streamlr.training.learner import Learner
from streamlr.training.survey import Survey
from streamlr.vectors.index import Vectors

_OF_ONE_RUN = {"epochs", "learning_rate", "valid_share", "patience", "seed"}


def start_from(old: ModelData) -> Start:
    if not isinstance(old.scorer, FlatScorer):
        raise OptionError(f"--init cannot continue from a model whose scorer is {old.scorer.kind}")
    return Start(old.scorer, old.head, old.training)


def inherited_recipe(old: ModelData, given: dict[str, Any]) -> Recipe:
    """The old model's recipe, with the options given now. Those that its weights depend on cannot change."""
    recipe = Recipe.take({name: value for name, value in asdict(old.recipe).items() if name not in _OF_ONE_RUN} | given)
    for entry in fields(FeatureOptions):
        if getattr(recipe, entry.name) != getattr(old.recipe, entry.name):
            raise OptionError(f"with --init, {flag(entry.name)} stays the model's: {getattr(old.recipe, entry.name)}")
    if head_type(recipe).targets != old.head.targets:
        raise OptionError(
            f"with --init, --loss, --multi-label and --soft-labels must keep the model's task: {old.head.task}"
        )
    return recipe


def same_vectors(start: Start, vectors: Vectors | None) -> Vectors | None:
    """The vectors as the model was trained with them."""
    index_id = start.scorer.dense.index_id
    found = vectors.matching(index_id, start.scorer.token_table) if vectors and index_id else None
    if found is None and (vectors or index_id):
        wanted = "the --vectors that it was trained with" if index_id else "no --vectors"
        raise OptionError(f"the --init model needs {wanted}")
    return found


def expect_same_input(start: Start, dimension: int) -> None:
    """`dimension` is that of dense rows, or 0 for text."""
    expected = 0 if start.scorer.reads_text else start.scorer.dense.dimension
    if dimension != expected:
        raise DataError(f"the --init model needs {f'dense rows of {expected} numbers' if expected else 'text'}")


class Inheritance(NamedTuple):
    """Which features go on. `keys` has the old ones, those in `slots` of the old store, and then the new."""

    start: Start
    slots: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, start: Start, found: Survey, limit: int) -> "Inheritance":
        """In a full model the rarest old features make room."""
        store = start.scorer.store
        new = found.keys[store.table.find(found.keys) == 0][: max(limit - len(store), limit // 8)]
        slots = store.slots()[: limit - len(new)]
        old = store.keys_at(slots)
        if (store.table.find(old) != slots).any():
            raise DataError("the --init model is damaged: a feature is not in its slot")
        return cls(start, slots, np.concatenate([old, new]))

    def fill(self, learner: Learner, head: Head) -> None:
        old = self.start.scorer
        outputs, factors = head.inherited_outputs(self.start.head)
        done = 0
        for run in old.store.runs(self.slots):
            learner.inherit(done, run, outputs, factors)
            done += len(run.keys)
        learner.dense[outputs] = old.dense.weights * factors[:, None]
        learner.bias[:] = head.bias_of_new_labels(old.bias)
        learner.bias[outputs] = old.bias * factors

    def with_earlier_counts(
        self, frequencies: np.ndarray, rows: int, label_rows: list[int], head: Head
    ) -> tuple[np.ndarray, int, list[int]]:
        """Those of all the runs that made the model."""
        frequencies, before = frequencies.copy(), self.start.training
        frequencies[: len(self.slots)] += self.start.scorer.store.frequencies_at(self.slots)
        earlier = dict(zip(self.start.head.labels, before.label_rows, strict=True))
        label_rows = [count + earlier.get(label, 0) for label, count in zip(head.labels, label_rows, strict=True)]
        return frequencies, rows + before.rows, label_rows
