import numpy as np

MOST_NGRAM_LENGTH: int

class Dictionary:
    rows: int
    def __init__(
        self,
        entries: np.ndarray,
        words: int,
        buckets: int,
        kept_buckets: np.ndarray | None,
        word_ngrams: int,
        fewest_characters: int,
        most_characters: int,
    ) -> None: ...
    def ngram_rows(self, words: list[bytes]) -> list[int]: ...
