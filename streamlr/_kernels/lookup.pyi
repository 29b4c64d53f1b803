import numpy as np

class FeatureTable:
    cells: np.ndarray
    places: np.ndarray
    def __init__(self, keys: np.ndarray, payload: int) -> None: ...
