import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.fasttext.dictionary import Dictionary
from streamlr._kernels.fasttext.output import OutputLayer

class FastTextKernel:
    def __init__(self, dictionary: Dictionary, matrix: np.ndarray, layer: OutputLayer, cache_bytes: int) -> None: ...
    def score_texts(self, texts: Column, word_counts: np.ndarray | None = ...) -> np.ndarray: ...
    def word_sum(self, word: bytes) -> tuple[np.ndarray, int] | None: ...
