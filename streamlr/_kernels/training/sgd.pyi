import numpy as np

class Descent:
    def __init__(
        self,
        table: np.ndarray,
        dense: np.ndarray,
        bias: np.ndarray,
        table_paid: np.ndarray,
        dense_paid: np.ndarray,
        l1_owed: np.ndarray,
        *,
        loss: str,
        targets: str,
        cost: float,
        normalize: bool,
        bias_rate: float,
        l2: float,
        l1: float,
        safe_rate: float,
        dropout: float,
    ) -> None: ...
    def slow_down(self, agility: np.ndarray, dense_agility: float) -> None: ...
    def split_in_halves(self) -> bool: ...
    def run(
        self,
        packed: np.ndarray,
        starts: np.ndarray,
        loss: float = 0,
        rate: float = 0,
        rate_change: float = 0,
        steps_done: int = 0,
        seed: int = 0,
        threads: int = 1,
    ) -> float: ...
    def settle(self) -> None: ...
