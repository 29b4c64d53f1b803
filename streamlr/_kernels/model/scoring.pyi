from typing import Any

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.lookup import FeatureTable

class Scorer:
    def __init__(
        self,
        featurizer_arguments: tuple[Any, ...],
        table: FeatureTable,
        normalize: bool,
        bias: np.ndarray,
        folded: bool,
        dense: np.ndarray,
        centre: np.ndarray,
        scale: float,
    ) -> None: ...
    def score_texts(self, texts: Column, word_counts: np.ndarray | None = None) -> np.ndarray: ...
    def score_dense(self, vectors: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray: ...
    def best_label(self, text: bytes) -> int: ...

def probabilities(scores: np.ndarray, temperature: float, independent: bool) -> tuple[np.ndarray, np.ndarray]: ...
