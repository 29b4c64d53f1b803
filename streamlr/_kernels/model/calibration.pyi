from enum import IntEnum
from typing import Any

import numpy as np

class Link(IntEnum):
    TWO_CLASSES = 0
    SOFTMAX = 1
    SIGMOIDS = 2
    IDENTITY = 3

class Calibration:
    slopes: np.ndarray
    offsets: np.ndarray
    damping: float
    bend: float
    lead: float
    shape: dict[str, float]
    def __init__(
        self, slopes: Any, offsets: Any, damping: float = ..., bend: float = ..., lead: float = ...
    ) -> None: ...
    def changed(self, factors: Any = ..., shifts: Any = ..., **shape: float) -> Calibration: ...
    def row_factors(self, scores: np.ndarray) -> np.ndarray: ...
    def probabilities(self, link: Link, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def best_of_one(self, link: Link, scores: bytes) -> int: ...
    def top_of_one(self, link: Link, scores: bytes, count: int, labels: np.ndarray) -> list[tuple[Any, float]]: ...
