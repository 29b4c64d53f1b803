"""One temperature that makes the probabilities of held-out rows come true."""

import math
from collections.abc import Callable

import numpy as np

_LOWEST, _HIGHEST = 1e-4, 1e6


def fit_temperature(
    probabilities: Callable[[float], np.ndarray], logits: np.ndarray, truth: np.ndarray, is_exclusive: bool
) -> float:
    """Minimize the log loss. `logits` and `truth` have a column for each probability."""
    rows, labels = truth.shape
    # As in Platt's method the targets allow for one more mistake, or flawless rows would send it to 0.
    doubt = 2 / ((rows if is_exclusive else rows * labels) + 2)
    targets = truth * (1 - doubt) + doubt / (labels if is_exclusive else 2)
    wanted = (targets * logits).sum()
    low, high = math.log(_LOWEST), math.log(_HIGHEST)
    while high - low > 0.005:  # the loss is convex in 1 / temperature, so bisect on its slope
        middle = (low + high) / 2
        is_too_sure = (probabilities(math.exp(middle)) * logits).sum() > wanted
        low, high = (middle, high) if is_too_sure else (low, middle)
    return math.exp((low + high) / 2)
