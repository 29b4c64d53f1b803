"""Streaming a vector file into an index. Memory holds one hash table at a time; the rest waits on disk."""

import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from streamlr._kernels.base.columns import Column, join
from streamlr._kernels.text.normalize import NEWEST_TABLE, token_table
from streamlr._kernels.text.words import are_claimed, claim_slots, empty_slots
from streamlr.errors import DataError, note
from streamlr.reading.streams import Stream
from streamlr.system.kinds import PathName
from streamlr.system.outputs import start_syncing
from streamlr.system.parallel import ordered_map
from streamlr.system.progress import progress
from streamlr.system.sections import SectionWriter
from streamlr.system.spill import Spill
from streamlr.vectors.files import VectorFile, WordChunk, open_vector_file
from streamlr.vectors.tokens import WordHashes, claim_all, token_slots

_PIECE_BYTES, _UNSYNCED_BYTES = 1 << 20, 16 << 20


class _ExactTable:
    """The hashes of the different words so far, and their slots."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)
        self.size = 0
        self._slots = empty_slots(0)

    def _resize(self, rows: int) -> None:
        """Give it the number of slots that so many rows get."""
        if not len(self._slots) // 2 <= 2 * rows + 1 < len(self._slots):
            del self._slots  # first, so that the two are not in memory at once
            self._slots = empty_slots(rows)
            claim_all(self._slots, self._hashes[: self.size])

    def admit(self, hashes: np.ndarray) -> np.ndarray:
        """Enter the hashes that are new, and return which those are."""
        is_new = np.zeros(len(hashes), bool)
        is_new[np.unique(hashes, return_index=True)[1]] = True
        is_new &= ~are_claimed(self._slots, self._hashes[: self.size], hashes)
        start = self.size
        stop = self.size + int(np.count_nonzero(is_new))
        if stop > len(self._hashes):
            self._hashes.resize(stop + stop // 8, refcheck=False)
        self._resize(stop)
        self._hashes[start:stop], self.size = hashes[is_new], stop
        claim_slots(self._slots, self._hashes[:stop], np.arange(start, stop))
        return is_new

    def write(self, writer: SectionWriter) -> None:
        """Its memory is given back."""
        writer.add("exact_hashes", self._hashes[: self.size])
        writer.add("exact_slots", self._slots)
        del self._hashes, self._slots


class _Waiting:
    """An array that grows on disk."""

    def __init__(self, dtype: type) -> None:
        self._spill = Spill(None)
        self._dtype: np.dtype = np.dtype(dtype)

    def append(self, values: np.ndarray) -> None:
        self._spill.append(np.ascontiguousarray(values, self._dtype))

    def pieces(self) -> Iterator[np.ndarray]:
        for start in range(0, max(1, self._spill.size), _PIECE_BYTES):
            count = min(_PIECE_BYTES, self._spill.size - start) // self._dtype.itemsize
            yield self._spill.read_into(np.empty(count, self._dtype), start)

    def whole(self) -> np.ndarray:
        return self._spill.read_into(np.empty(self._spill.size // self._dtype.itemsize, self._dtype), 0)


def write_index(
    source: PathName, file: BinaryIO, member: str | None = None, threads: int | None = None, dtype: type = np.float32
) -> tuple[int, int]:
    """Returns the number of words and their dimension."""
    table = token_table(NEWEST_TABLE)
    exact = _ExactTable()
    rows_read = 0
    word_bytes, word_edges, tokens, are_lower = map(_Waiting, (np.uint8, np.int64, np.uint64, bool))

    def parse(chunk: WordChunk) -> tuple[Column, np.ndarray, WordHashes]:
        words, values = chunk()
        return words, values, WordHashes.of(words, table)

    def matrix(vectors: VectorFile, stream: Stream) -> Iterator[np.ndarray]:
        nonlocal rows_read
        synced = 0
        word_edges.append(np.array([written := 0]))
        with progress("indexing", stream.file_bytes if stream.is_plain else None) as advance:
            for words, values, hashes in ordered_map(parse, vectors.chunks(), threads):
                is_new = exact.admit(hashes.exact)
                text = join([words.take(is_new)])
                word_bytes.append(np.frombuffer(text.data, np.uint8))
                word_edges.append(text.ends + written)
                tokens.append(hashes.token[is_new])
                are_lower.append(hashes.is_lower[is_new])
                written += len(text.data)
                rows_read += len(words)
                yield values if is_new.all() else values[is_new]
                advance(stream.advance())
                if (size := exact.size * values[:1].nbytes) > synced + _UNSYNCED_BYTES:
                    start_syncing(file, synced)
                    synced = size
        if not rows_read:
            raise DataError(f"{stream.name} has no vectors")

    writer = SectionWriter(file, "index")
    with open_vector_file(os.fspath(source), member) as stream:
        vectors = VectorFile(stream, dtype)
        writer.add_pieces("vectors", matrix(vectors, stream))
    writer.add_pieces("word_bytes", word_bytes.pieces())
    writer.add_pieces("word_edges", word_edges.pieces())
    exact.write(writer)
    token_hashes = tokens.whole()
    slots = token_slots(token_hashes, are_lower.whole())
    writer.add("token_hashes", token_hashes)
    writer.add("token_slots", slots)
    writer.finish({"token_table": table.number})

    if repeats := rows_read - exact.size:
        note(f"{stream.name}: {repeats:,} duplicate word{'s' if repeats > 1 else ''}; the first of each was kept")
    if vectors.promised not in (None, rows_read):
        note(f"{stream.name}: the header promises {vectors.promised:,} rows, but there are {rows_read:,}")
    return exact.size, vectors.dimension
