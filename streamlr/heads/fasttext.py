"""The heads of fastText models, apart from a plain softmax. Like fastText, they answer with the likeliest label."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Self

import numpy as np

from streamlr._kernels.model.calibration import Calibration, Link
from streamlr.heads.answers import Answers
from streamlr.heads.base import Head
from streamlr.heads.classes import Classes
from streamlr.heads.multi_label import MultiLabel
from streamlr.options import MAX_LABELS, RecipeOptions

_STEPS_PER_UNIT, _LARGEST_LOGIT = 32, 8
_LOGITS = np.linspace(-_LARGEST_LOGIT, _LARGEST_LOGIT, 2 * _LARGEST_LOGIT * _STEPS_PER_UNIT + 1)
_SIGMOIDS = 1 / (1 + np.exp(-_LOGITS))


class FastTextLink(StrEnum):
    """How scores become probabilities."""

    SOFTMAX = "softmax"
    SIGMOID_TABLE = "sigmoid table"
    NONE = "none"  # the scores of a hierarchical softmax are probabilities already


_LINKS = {FastTextLink.SOFTMAX: Link.SOFTMAX, FastTextLink.NONE: Link.IDENTITY}


def _sigmoids_from_table(scores: np.ndarray) -> np.ndarray:
    """fastText rounds each logit down to a step of its table, which moves a probability by up to 0.008."""
    steps = (np.clip(scores, -_LARGEST_LOGIT, _LARGEST_LOGIT) + _LARGEST_LOGIT) * _STEPS_PER_UNIT
    probabilities = _SIGMOIDS[steps.astype(np.intp)]
    probabilities[scores < -_LARGEST_LOGIT] = 0
    probabilities[scores > _LARGEST_LOGIT] = 1
    return probabilities


class _FastTextHead(Head):
    label_counts = range(1, MAX_LABELS + 1)
    is_exclusive = True

    def __init__(
        self, labels: Sequence[str], calibration: Calibration | None = None, link: str = FastTextLink.SOFTMAX
    ) -> None:
        super().__init__(labels, calibration)
        self._named_link = FastTextLink(link)
        self.link = _LINKS.get(self._named_link)

    @classmethod
    def fits(cls, recipe: RecipeOptions, labels: int | None) -> bool:
        return False

    def as_facts(self) -> dict[str, Any]:
        return {"kind": self.kind, "labels": list(self.labels), "link": self._named_link.value}

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        if facts.keys() != {"kind", "labels", "link"}:
            raise ValueError("its head has facts that this streamlr does not know")
        return cls(list(facts["labels"]), link=facts["link"])

    def answers(self, scores: np.ndarray) -> Answers:
        if self.link is not None:
            return super().answers(scores)
        probabilities = _sigmoids_from_table(scores)
        last_best = len(self.labels) - 1 - probabilities[:, ::-1].argmax(axis=1)  # the table makes many ties
        return Answers(probabilities, last_best.astype(np.int32))


class FastTextClasses(_FastTextHead, Classes):
    kind = "fasttext classes"


class FastTextTags(_FastTextHead, MultiLabel):
    """A row may have several true labels. The micro precision and recall are then fastText's P@1 and R@1."""

    kind = "fasttext tags"
    usual_metric = "precision-at-1"


HEADS: list[type[Head]] = [FastTextClasses, FastTextTags]
