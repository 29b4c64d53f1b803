from enum import IntEnum

import numpy as np

from streamlr._kernels.base.columns import Column

class Status(IntEnum):
    FINE = 0
    BLANK = 1
    NOT_UTF8 = 2
    OPEN_QUOTE = 3
    TEXT_AFTER_QUOTE = 4
    TOO_FEW_FIELDS = 5
    TOO_MANY_FIELDS = 6
    BAD_JSON = 7
    TOO_DEEP = 8

def find_records(
    data: np.ndarray | bytes, final: bool, most: int, described: tuple[str, bool | None, str | None] = ...
) -> tuple[Column, np.ndarray, np.ndarray]: ...
def find_values(data: np.ndarray | bytes, final: bool, most: int) -> tuple[Column, np.ndarray, np.ndarray]: ...
def screen(records: Column, filler: bytes, header: bytes = ...) -> np.ndarray: ...
