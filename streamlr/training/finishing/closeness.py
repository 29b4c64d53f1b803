"""Whether a smaller model's scores are as good as the exact ones."""

import math
from collections.abc import Callable

import numpy as np

from streamlr.heads.base import Head

# How far other scores may take the probabilities, as Kullback-Leibler divergence; or a rating.
_SHARE_OF_ENTROPY, _NATS_PER_DECISION = 0.001, 1.3e-4
_SHARE_OF_VARIANCE = 0.001


def _cross_entropy(head: Head, wanted: np.ndarray, given: np.ndarray) -> float:
    """The mean for a row."""
    terms = wanted * np.log(given + 1e-300)
    if not head.is_exclusive:
        terms += (1 - wanted) * np.log(1 - given + 1e-300)
    return -math.fsum(terms.sum(axis=1)) / len(wanted)


def closeness_to(head: Head, exact: np.ndarray) -> Callable[[np.ndarray], bool]:
    """A test of whether other scores give as good as the same answers as the exact ones."""
    if not head.labels:
        allowed = _SHARE_OF_VARIANCE * float(exact.var(dtype=float))
        return lambda other: float(np.mean(np.square(exact - other, dtype=float))) <= allowed
    wanted = head.answers(exact).values
    entropy = _cross_entropy(head, wanted, wanted)
    decisions = 1 if head.is_exclusive else len(head.labels)
    allowed = entropy + min(_SHARE_OF_ENTROPY * entropy, _NATS_PER_DECISION * decisions)
    return lambda other: _cross_entropy(head, wanted, head.answers(other).values) <= allowed
