import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.lookup import FeatureTable
from streamlr._kernels.text.features import Featurizer

def pack_rows(
    featurizer: Featurizer,
    texts: Column | None,
    dense: np.ndarray | None,
    keys: np.ndarray | None,
    table: FeatureTable,
    centre: np.ndarray,
    scale: float,
    rounded: bool,
    target_edges: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, tuple[int, int, int]]: ...
def count_features(
    words: np.ndarray, row_numbers: np.ndarray, by_class: bool, counts: np.ndarray, examples: np.ndarray
) -> None: ...
