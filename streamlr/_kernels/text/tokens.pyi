import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.text.normalize import TokenTable

class Tokenizer:
    def __init__(self, table: TokenTable, verbatim: bool = ...) -> None: ...
    def split(self, text: bytes) -> list[bytes]: ...

def hash_words(words: Column, table: TokenTable) -> tuple[np.ndarray, np.ndarray]: ...
