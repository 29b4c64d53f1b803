"""The heads of a label tree, whose scores are each row's likeliest labels. One slope and offset serve all labels."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from streamlr._kernels.model.calibration import Calibration
from streamlr.heads.answers import Answers
from streamlr.heads.base import Head
from streamlr.heads.calibrating import Evidence, fit_calibration, fit_one_choice
from streamlr.heads.classes import Classes
from streamlr.heads.multi_label import MultiLabel
from streamlr.options import MAX_LABELS, SHORTLIST, Recipe
from streamlr.reading.labels import Batch

_CALIBRATED_RANKS = 10  # further down, nearly all labels are wrong, and would outweigh those that people use
_FIRST_OFFSET = 4.0  # about what held-out rows give
_NEARLY_CERTAIN = -1e-7  # as the logarithm of a probability


class _Shortlists(Head):
    ranks_every_label = False
    gated_metrics = Head.gated_metrics - {"roc_auc"}

    @property
    def width(self) -> int:
        return min(SHORTLIST, len(self.labels))

    def _others(self, answers: Answers) -> np.ndarray:
        """The probability of each label that is not on a row's shortlist."""
        return np.zeros(len(answers.values))

    def probabilities(self, answers: Answers) -> np.ndarray:
        matrix = np.repeat(self._others(answers)[:, None], len(self.labels), axis=1)
        np.put_along_axis(matrix, answers.value_labels(), answers.values, axis=1)
        return matrix

    def probability_of(self, answers: Answers, label: int) -> np.ndarray:
        return np.maximum((answers.values * (answers.shortlists == label)).max(axis=1), self._others(answers))

    def label_score(self, scores: np.ndarray, label: int) -> tuple[int, float, float]:
        return label, 1.0, 0.0

    def continuing(self, old: Head) -> Self:
        return self.with_calibration(old.calibration)

    def shifted(self, shifts: np.ndarray) -> Self:
        return self  # a tree has no class weights


class TreeClasses(_Shortlists, Classes):
    """A softmax over the shortlist and one more choice, of logit 0: any label at all."""

    kind = "tree of classes"
    limits = (
        f"A tree ranks {SHORTLIST} labels for each row. So ROC AUC and average precision are left out, and in the log "
        "loss the other labels share what probability is left."
    )
    label_counts = range(2, MAX_LABELS + 1)

    def __init__(self, labels: Sequence[str], calibration: Calibration | None = None) -> None:
        super().__init__(labels, calibration or Calibration([1.0], [_FIRST_OFFSET]))

    @classmethod
    def fits(cls, recipe: Recipe, labels: int | None) -> bool:
        return bool(recipe.tree)

    def answers(self, scores: np.ndarray) -> Answers:
        values = np.exp(np.minimum(scores["score"] * self.calibration.slopes + self.calibration.offsets, 500))
        values += 1 / len(self.labels)
        values /= values.sum(axis=1, keepdims=True) + (1 - self.width / len(self.labels))
        return Answers(values, scores["label"][:, 0].copy(), scores["label"])

    def _others(self, answers: Answers) -> np.ndarray:
        left = np.maximum(1 - answers.values.sum(axis=1), 0) / max(1, len(self.labels) - self.width)
        return np.minimum(left, answers.values[:, -1])

    def calibrated(self, rows: Evidence, earlier_rows: int = 0) -> Self:
        evidence = rows._replace(scores=rows.scores["score"])
        return self.with_calibration(fit_one_choice(self.calibration, evidence, len(self.labels), earlier_rows))

    def _true_classes(self, answers: Answers, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        truth, is_known = self.truth(batch, answers), batch.labels < len(self.labels)
        likelihoods = np.maximum((answers.values * truth).max(axis=1), self._others(answers))
        return likelihoods[is_known], np.nonzero(truth)[1]


def _log_odds(scores: np.ndarray) -> np.ndarray:
    """As one column."""
    logarithms = np.minimum(scores["score"], _NEARLY_CERTAIN).reshape(-1, 1)
    return logarithms - np.log(-np.expm1(logarithms))


class TreeMultiLabel(_Shortlists, MultiLabel):
    kind = "multi-label tree"
    limits = f"A tree ranks {SHORTLIST} labels for each row, so log loss, ROC AUC and average precision are left out."
    gated_metrics = _Shortlists.gated_metrics - {"log_loss"}

    @classmethod
    def fits(cls, recipe: Recipe, labels: int | None) -> bool:
        return bool(recipe.tree and recipe.multi_label)

    def answers(self, scores: np.ndarray) -> Answers:
        values = self.calibration.sigmoids(_log_odds(scores))[0].reshape(scores.shape)
        return Answers(values, scores["label"][:, 0].copy(), scores["label"])

    def calibrated(self, rows: Evidence, earlier_rows: int = 0) -> Self:
        scores, wanted = rows.scores[:, :_CALIBRATED_RANKS], rows.wanted[:, :_CALIBRATED_RANKS]
        pairs = Evidence(_log_odds(scores), wanted.reshape(-1, 1), np.repeat(rows.weights, scores.shape[1]))

        def probabilities(calibration: Calibration) -> np.ndarray:
            return calibration.sigmoids(pairs.scores)[0]

        return self.with_calibration(fit_calibration(self.calibration, pairs, probabilities, False, earlier_rows, True))
