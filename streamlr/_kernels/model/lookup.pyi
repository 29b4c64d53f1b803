import numpy as np

def lookup_memory(floats: int) -> np.ndarray: ...

class FeatureTable:
    cells: np.ndarray
    places: np.ndarray
    def __init__(self, keys: np.ndarray, payload: int) -> None: ...
