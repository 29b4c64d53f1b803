from collections.abc import Callable

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.lookup import FeatureTable
from streamlr._kernels.text.features import Featurizer

class LinearKernel:
    def __init__(
        self,
        new_featurizer: Callable[[], Featurizer],
        table: FeatureTable,
        coded: tuple[np.ndarray, np.ndarray, np.ndarray, int] | None,
        normalize: bool,
        bias: np.ndarray,
        dense: np.ndarray | None,
        centre: np.ndarray,
        scale: float,
        field_dense: np.ndarray | None = ...,
    ) -> None: ...
    def score_texts(self, texts: Column, word_counts: np.ndarray | None = ...) -> tuple[np.ndarray, np.ndarray]: ...
    def score_dense(self, vectors: np.ndarray, keys: np.ndarray | None = ...) -> np.ndarray: ...
    def score_one(self, text: bytes) -> bytes | None: ...
