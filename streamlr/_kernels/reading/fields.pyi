import numpy as np

from streamlr._kernels.base.columns import Column

def split_record(
    record: bytes, described: tuple[str, bool | None, str | None], most: int
) -> tuple[list[bytes], list[int], int]: ...
def split_fields(
    records: Column,
    status: np.ndarray,
    described: tuple[str, bool | None, str | None],
    outputs: np.ndarray,
    required: int,
    last_takes_rest: bool,
) -> tuple[list[Column], bool]: ...
def split_fasttext(records: Column) -> tuple[Column, Column, np.ndarray]: ...
def find_names(cells: Column, names: list[str]) -> np.ndarray: ...
