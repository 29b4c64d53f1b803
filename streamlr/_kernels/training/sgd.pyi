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
        least_gradient: float,
    ) -> None: ...
    def slow_down(self, rate_scales: np.ndarray, dense_rate_scale: float, is_new: np.ndarray) -> None: ...
    def run(
        self,
        packed: np.ndarray,
        starts: np.ndarray,
        loss: float = 0,
        rate: float = 0,
        rate_change: float = 0,
        steps_done: int = 0,
        seed: int = 0,
    ) -> float: ...
    def settle(self) -> None: ...
