import numpy as np

def empty_slots(rows: int) -> np.ndarray: ...
def claim_slots(slots: np.ndarray, hashes: np.ndarray, rows: np.ndarray) -> np.ndarray: ...
def are_claimed(slots: np.ndarray, hashes: np.ndarray, wanted: np.ndarray) -> np.ndarray: ...
def slots_for(hashes: np.ndarray, rows: np.ndarray | None = ...) -> np.ndarray: ...

class WordVectors:
    dimension: int
    def find(self, digest: int) -> int | None: ...

class WordTable(WordVectors):
    hashes: np.ndarray
    slots: np.ndarray
    vectors: np.ndarray
    def __init__(self, hashes: np.ndarray, slots: np.ndarray, vectors: np.ndarray) -> None: ...

class CodedWordTable(WordVectors):
    bucket_edges: np.ndarray
    fingerprints: np.ndarray
    codes: np.ndarray
    levels: np.ndarray
    def __init__(
        self, bucket_edges: np.ndarray, fingerprints: np.ndarray, codes: np.ndarray, levels: np.ndarray
    ) -> None: ...
    @staticmethod
    def of(hashes: np.ndarray, codes: np.ndarray, levels: np.ndarray) -> CodedWordTable: ...
