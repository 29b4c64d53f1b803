from typing import Any

import numpy as np

def tally_classes(
    probabilities: np.ndarray,
    best: np.ndarray,
    truth: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
    likelihoods: np.ndarray,
) -> None: ...
def write_keys(probabilities: np.ndarray, truth: np.ndarray, out: np.ndarray) -> None: ...

class Sweep:
    def __init__(self, positives: int, wanted_precision: float = ..., wanted_recall: float = ...) -> None: ...
    def feed(self, keys: np.ndarray) -> None: ...
    def finish(self) -> tuple[Any, ...]: ...
