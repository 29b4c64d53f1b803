from collections.abc import Callable

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.lookup import FeatureTable
from streamlr._kernels.text.features import Featurizer

CANDIDATE: np.dtype

class TreeKernel:
    def __init__(
        self,
        new_featurizer: Callable[[], Featurizer],
        table: FeatureTable,
        entries: np.ndarray,
        levels: np.ndarray,
        edges: np.ndarray,
        labels: np.ndarray,
        depth: int,
        bias: np.ndarray,
        dense: np.ndarray,
        centre: np.ndarray,
        scale: float,
        sharpness: float,
        inner_weight: float,
    ) -> None: ...
    def search(
        self, texts: Column, count: int, width: int, word_counts: np.ndarray | None = ...
    ) -> tuple[np.ndarray, np.ndarray]: ...
