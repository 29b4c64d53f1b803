"""What a run starts from: nothing, or an earlier model whose features and labels the new ones join."""

import math
from typing import NamedTuple

import numpy as np

from streamlr._kernels.text.keys import are_words, pair_keys
from streamlr.errors import DataError
from streamlr.heads.base import Head
from streamlr.model.data import ModelData
from streamlr.model.predictor import Predictor
from streamlr.model.scorers.selection import Selection
from streamlr.reading.records import rows_that_fit
from streamlr.training.continuing.inheriting import scorer_of
from streamlr.training.rows.census import Totals
from streamlr.training.rows.samples import Sample

_CAUTION, _GREAT_CAUTION = 0.4, 4 / 3  # powers of the new rows' share in a feature's evidence
_COMMON_WORDS = 1000
_SKEWED_SHARE = 0.25  # of the new rows
_DOUBT = 4  # standard errors


class Features(NamedTuple):
    """`keys` has the old features, those in `slots` of the old store, and then the new."""

    keys: np.ndarray
    slots: np.ndarray
    frequencies: np.ndarray  # of each key, in the old rows


class Start:
    """Nothing: no rows, no features, no labels."""

    old: ModelData | None = None
    is_skewed = knows_rows = False

    def __init__(self, head: Head) -> None:
        self.totals = Totals.none(len(head.labels))  # of the old rows
        self.calibration_rows = 0
        self.spellings: dict[int, str] = {}

    @property
    def flaw(self) -> str | None:
        """Why the new rows cannot tell how the model will do."""
        if self.knows_rows:
            return "the --init model seems to have been trained on some of the new rows"
        return "the new rows have other shares of the labels than the old ones" if self.is_skewed else None

    def features(self, found: np.ndarray, limit: int) -> Features:
        return Features(found, np.empty(0, int), np.zeros(len(found)))

    def presumed_dropped(self, features: Features, frequencies: np.ndarray) -> np.ndarray:
        return np.zeros(len(frequencies), bool)


class Continuation(Start):
    old: ModelData

    def __init__(self, old: ModelData, head: Head, new_rows: Totals) -> None:
        super().__init__(head)
        self.old, self.scorer = old, scorer_of(old)
        self.columns = old.scorer.kept if isinstance(old.scorer, Selection) else slice(None)  # of the scorer's outputs
        numbers = {label: number for number, label in enumerate(head.labels)}
        self.label_numbers = np.array([numbers[label] for label in old.head.labels], int)  # of the old labels, now
        training = old.training
        self.totals.label_rows[self.label_numbers] = training.label_rows
        self.totals.label_weights[self.label_numbers] = training.label_totals
        value = training.weight * (training.mean_rating or 0)
        self.totals = self.totals._replace(rows=training.rows, weight=training.weight, value=value)
        self.calibration_rows = training.calibration_rows
        self.spellings = self.scorer.spellings
        self._has_new_labels = len(old.head.labels) < len(head.labels)
        self.is_skewed = _excess_share(self.totals, new_rows) > _SKEWED_SHARE or _lacks_a_label(self.totals, new_rows)
        self._new_share = 1 if self.needs_stand_ins else new_rows.weight / (new_rows.weight + training.weight)

    @property
    def steps(self) -> float:
        """The old rows, in the unit of the stored frequencies."""
        return self.totals.weight / self.old.training.step_weight

    def features(self, found: np.ndarray, limit: int) -> Features:
        """In a full model, the old features that matter least make room for the new rows' share."""
        store = self.scorer.store
        new = found[store.table.find(found) == 0][: max(limit - len(store), int(limit * min(self._new_share, 1 / 8)))]
        slots = store.slots()
        if len(slots) + len(new) > limit:
            slots = slots[np.sort(np.argsort(-store.importance(slots), kind="stable")[: limit - len(new)])]
        old = store.keys_at(slots)
        if (store.table.find(old) != slots).any():
            raise DataError("the --init model is damaged: a feature is not in its slot")
        return Features(np.concatenate([old, new]), slots, np.append(store.frequencies_at(slots), np.zeros(len(new))))

    @property
    def needs_stand_ins(self) -> bool:
        return self.is_skewed or self._has_new_labels

    def presumed_dropped(self, features: Features, frequencies: np.ndarray) -> np.ndarray:
        """Marks the features that the old model lacks because they said nothing, as far as that can be told.

        Stand-ins cannot have them, so they would seem the surest sign of the new rows' labels. A feature that recurs is
        taken for one of them, unless it is a word of which the old model knows no pair either.
        """
        is_dropped = (features.frequencies == 0) & (frequencies > 1) & self.needs_stand_ins
        is_dropped &= ~self.scorer.features.are_fields(features.keys)
        is_word = are_words(features.keys)
        common_words = features.keys[is_word & (features.frequencies > 0)][:_COMMON_WORDS]
        words = np.flatnonzero(is_dropped & is_word)
        is_dropped[words] = False
        for word in words[:_COMMON_WORDS]:
            is_dropped[word] = self.scorer.store.table.find(pair_keys(features.keys[word], common_words)).any()
        return is_dropped

    def rate_scales(
        self, features: Features, frequencies: np.ndarray, steps: float, is_one_sided: bool
    ) -> tuple[np.ndarray, float]:
        """The share of a step that each feature takes, and the dense part. It grows with the new rows' share.

        So a few corrections are learned by their rare features, and leave alone what many rows have settled.
        """
        # An n-gram that recurs in a few new rows is seldom new: the model met it, and dropped it as weak.
        is_field = self.scorer.features.are_fields(features.keys)
        dropped = np.where(are_words(features.keys) | is_field, 0, np.maximum(frequencies - 1, 0) * self.steps / steps)
        # A full model has left out features that were nearly as frequent as its rarest.
        rarest = features.frequencies[: len(features.slots)].min() if len(features.slots) else 1
        earlier = np.where(features.frequencies > 0, features.frequencies, np.maximum(dropped, rarest - 1))
        # A step moves all texts alike if the rows are one-sided, or through a column, whose features are few and long.
        is_risky = is_field | is_one_sided
        shares = ((frequencies + 1) / (frequencies + 1 + earlier)) ** np.where(is_risky, _GREAT_CAUTION, _CAUTION)
        return shares.astype(np.float32), steps / (steps + self.steps)


def _excess_share(old: Totals, new: Totals) -> float:
    """How much more of the new rows their labels have than they had of the old, beyond what chance would give."""
    before, now = old.label_weights / old.weight, new.label_weights / new.weight
    return float(np.maximum(0, now - before - 2 * np.sqrt(before / new.rows)).sum() / max(1, now.sum()))


def _lacks_a_label(old: Totals, new: Totals) -> bool:
    """Whether one has under half of its old share, beyond what chance would give."""
    expected, found = (some.label_weights / some.weight * new.rows for some in (old, new))
    return bool(((2 * found < expected) & (found < expected - _DOUBT * np.sqrt(expected))).any())


def knows_rows(old: ModelData, sample: Sample) -> bool:
    """A model is surer of the texts that it was trained on than it was of held-out ones."""
    training = old.training
    if training.confidence is None:
        return False
    model = Predictor(old)
    pieces = sample.map(
        lambda batch: model.answers_of_encoded(batch.features).confidence(), rows_that_fit(old.head.width)
    )
    confidences = np.concatenate(list(pieces))
    variance = max(confidences.var(), (1 - training.confidence) ** 2 / 4)
    error = math.sqrt(
        variance / len(confidences) + variance / max(1, training.held_out_rows or training.calibration_rows)
    )
    return bool(confidences.mean() > training.confidence + _DOUBT * error)
