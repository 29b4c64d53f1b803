import numpy as np

class FeatureTable:
    slots: np.ndarray
    multipliers: np.ndarray
    bloom_buckets: np.ndarray
    def __init__(self, slots: np.ndarray, multipliers: np.ndarray, bloom_buckets: np.ndarray) -> None: ...
    @staticmethod
    def build(keys: np.ndarray, payload: int, least_room: float = ...) -> tuple[FeatureTable, np.ndarray]: ...
    def find(self, keys: np.ndarray) -> np.ndarray: ...
