"""The heads of a label tree, whose scores are each row's likeliest labels."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from streamlr._kernels.model.calibration import Calibration, Link
from streamlr.heads.answers import Answers, Shortlists
from streamlr.heads.base import Head
from streamlr.heads.classes import Classes
from streamlr.heads.multi_label import MultiLabel
from streamlr.options import MAX_LABELS, SHORTLIST, RecipeOptions
from streamlr.reading.labels import Batch
lazy from streamlr.heads.calibrating import Evidence, ShortlistObjective, fit_calibration
lazy from streamlr.heads.metrics import surprise

_FIRST_SLOPE, _FIRST_OFFSET = 2.3, 6.0  # about what held-out rows give
_FIRST_TAG_SLOPE = 1.5  # with which a row's probabilities add up to about its labels
_TAIL = 200  # the labels off a shortlist are together about as likely as so many more like its last
_NEARLY_CERTAIN = -1e-7  # as the logarithm of a probability


class _Tree(Head):
    link: Link | None = None
    ranks_every_label = False
    limits = (
        f"A tree ranks {SHORTLIST} labels for each row. So ROC AUC and average precision are left out, and in the log "
        "loss all other labels have one small probability."
    )
    gated_metrics = Head.gated_metrics - {"roc_auc", "average_precision"}

    @property
    def width(self) -> int:
        return min(SHORTLIST, len(self.labels))

    @abstractmethod
    def _others(self, values: np.ndarray) -> np.ndarray:
        """The probability of each label that is not on a row's shortlist."""

    def _shortlists(self, values: np.ndarray, listed: np.ndarray) -> Shortlists:
        return Shortlists(values, listed[:, 0].copy(), listed, self._others(values), len(self.labels))

    def constant_answer(self, values: np.ndarray) -> Answers:
        listed = np.argsort(-values, kind="stable")[None, : self.width].astype(np.int32)
        return self._shortlists(values[listed], listed)

    @property
    def _slope_count(self) -> int:
        return 1 if self.is_exclusive else self.width


class TreeClasses(_Tree, Classes):
    """A softmax over the shortlist and one more choice, of logit 0: any label at all."""

    kind = "tree of classes"
    label_counts = range(2, MAX_LABELS + 1)

    def __init__(self, labels: Sequence[str], calibration: Calibration | None = None) -> None:
        super().__init__(labels, calibration or Calibration([_FIRST_SLOPE], [_FIRST_OFFSET]))

    @classmethod
    def fits(cls, recipe: RecipeOptions, labels: int | None) -> bool:
        return bool(recipe.tree)

    def answers(self, scores: np.ndarray) -> Answers:
        values = np.exp(np.minimum(scores["score"] * self.calibration.slopes + self.calibration.offsets, 500))
        values += 1 / len(self.labels)
        values /= values.sum(axis=1, keepdims=True) + (1 - self.width / len(self.labels))
        return self._shortlists(values, scores["label"])

    def _others(self, values: np.ndarray) -> np.ndarray:
        left = np.maximum(1 - values.sum(axis=1), 0) / max(1, len(self.labels) - self.width)
        return np.minimum(left, values[:, -1])

    def calibrated(self, rows: Evidence, earlier_rows: int = 0) -> Self:
        evidence = rows._replace(scores=rows.scores["score"])
        return self.with_calibration(
            ShortlistObjective(self.calibration, evidence, len(self.labels), earlier_rows).solved().calibration
        )

    def _true_classes(self, answers: Answers, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        truth = answers.truth(batch)
        is_known = batch.labels < len(self.labels)
        likelihoods = np.maximum((answers.values * truth).max(axis=1), self._others(answers.values))
        return likelihoods[is_known], np.nonzero(truth)[1]


def _log_odds(scores: np.ndarray) -> np.ndarray:
    logarithms = np.minimum(scores["score"], _NEARLY_CERTAIN)
    return logarithms - np.log(-np.expm1(logarithms))


class TreeMultiLabel(_Tree, MultiLabel):
    """Its slopes and offsets belong to the places of the shortlist, not to labels."""

    kind = "multi-label tree"
    usual_metric = "precision-at-5"

    def __init__(self, labels: Sequence[str], calibration: Calibration | None = None) -> None:
        places = min(SHORTLIST, len(labels))
        super().__init__(labels, calibration or Calibration(np.full(places, _FIRST_TAG_SLOPE), np.zeros(places)))

    @classmethod
    def fits(cls, recipe: RecipeOptions, labels: int | None) -> bool:
        return bool(recipe.tree and recipe.multi_label)

    def answers(self, scores: np.ndarray) -> Answers:
        values = self.calibration.probabilities(Link.SIGMOIDS, _log_odds(scores))[0]
        values = np.minimum.accumulate(values, axis=1)  # the order stays
        return self._shortlists(values, scores["label"])

    def _others(self, values: np.ndarray) -> np.ndarray:
        return values[:, -1] * min(1, _TAIL / max(1, len(self.labels) - self.width))

    def log_losses(self, answers: Answers, batch: Batch) -> np.ndarray:
        known = np.bincount(batch.row_of_each_label(), batch.labels < len(self.labels), len(batch))
        missed = known - answers.truth(batch).sum(axis=1)
        others = self._others(answers.values)
        unlisted = missed * surprise(others) + (len(self.labels) - self.width - missed) * surprise(1 - others)
        return super().log_losses(answers, batch) + unlisted

    def calibrated(self, rows: Evidence, earlier_rows: int = 0) -> Self:
        def probabilities(calibration: Calibration, log_odds: np.ndarray) -> np.ndarray:
            return calibration.probabilities(Link.SIGMOIDS, log_odds)[0]

        evidence = rows._replace(scores=_log_odds(rows.scores))
        return self.with_calibration(
            fit_calibration(self.calibration, evidence, probabilities, False, earlier_rows, {})
        )
