from enum import IntEnum

import numpy as np

from .columns import Column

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
    data: np.ndarray | bytearray, size: int, quoted_delimiter: int, final: bool, most: int
) -> tuple[Column, np.ndarray, np.ndarray]: ...
def screen(records: Column, filler: bytes, header: bytes = ...) -> np.ndarray: ...
def split_fields(
    records: Column,
    status: np.ndarray,
    delimiter: int,
    quoted: bool,
    outputs: np.ndarray,
    required: int,
    last_takes_rest: bool,
) -> list[Column]: ...
def split_fasttext(records: Column) -> tuple[Column, Column]: ...
