"""One temperature that makes the probabilities of held-out rows come true."""

import math

import numpy as np

from streamlr._kernels.model.scoring import probabilities

_LOWEST, _HIGHEST = 1e-4, 1e6


def fit_temperature(scores: np.ndarray, truth: np.ndarray, independent: bool) -> float:
    """Minimize the log loss. `truth` marks each row's labels, in one column for each probability."""
    rows, labels = truth.shape
    # As in Platt's method the targets allow for one more mistake, or flawless rows would send it to 0.
    doubt = 2 / (rows * (labels if independent else 1) + 2)
    targets = truth * (1 - doubt) + doubt / (2 if independent else labels)
    logits = (np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] < labels else scores).astype(float)
    wanted = (targets * logits).sum()
    low, high = math.log(_LOWEST), math.log(_HIGHEST)
    while high - low > 0.005:  # the loss is convex in 1 / temperature, so bisect on its slope
        middle = (low + high) / 2
        is_too_sure = (probabilities(scores, math.exp(middle), independent)[0] * logits).sum() > wanted
        low, high = (middle, high) if is_too_sure else (low, middle)
    return math.exp((low + high) / 2)
