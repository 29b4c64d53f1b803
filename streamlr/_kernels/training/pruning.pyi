import numpy as np

def kept_entries(
    table: np.ndarray, is_kept: np.ndarray, shares: np.ndarray, fewest_for_a_row: int, is_exclusive: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
