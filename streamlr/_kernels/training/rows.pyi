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
    label_edges: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray | None,
    weights: np.ndarray,
) -> tuple[np.ndarray, tuple[int, ...]]: ...
def row_weights(packed: np.ndarray, starts: np.ndarray) -> np.ndarray: ...
def count_features(
    packed: np.ndarray,
    row_numbers: np.ndarray,
    amounts: np.ndarray,
    by_class: bool,
    counts: np.ndarray,
    examples: np.ndarray,
    is_late: bool,
) -> None: ...
