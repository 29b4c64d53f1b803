"""Streaming a vector file into an index."""

import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from streamlr._kernels.base.columns import Column, join
from streamlr._kernels.text.tokens import hash_words
from streamlr._kernels.text.words import claim_slots, empty_slots, slots_for
from streamlr.errors import DataError, note
from streamlr.reading.streams import Stream
from streamlr.system.kinds import PathName
from streamlr.system.parallel import ordered_map
from streamlr.system.progress import progress
from streamlr.system.sections import SectionWriter
from streamlr.vectors.files import VectorFile, WordChunk, open_vector_file


class _Seen:
    """The hashes of the words so far."""

    def __init__(self) -> None:
        self.hashes, self.size = np.empty(0, np.uint64), 0

    def admit(self, hashes: np.ndarray) -> np.ndarray:
        """Enter the hashes, and return which of them are new."""
        end = self.size + len(hashes)
        if end >= len(self.hashes):
            self.hashes = np.resize(self.hashes, 2 * end + 1)
            self._slots = slots_for(self.hashes, np.arange(self.size))
        self.hashes[self.size : end] = hashes
        new, self.size = claim_slots(self._slots, self.hashes, np.arange(self.size, end)), end
        return new


def _describe(chunk: WordChunk) -> tuple[Column, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    words, values = chunk()
    exact, token = hash_words(words)
    spellings = [word.decode(errors="replace") for word in words]
    # The tokenizer would read a stray byte or a Unicode space as a gap, and so find a different word.
    token[[not word.isprintable() or "\ufffd" in word for word in spellings]] = 0
    return words, values, exact, token, np.array([word == word.lower() for word in spellings], bool)


def write_index(
    source: PathName, file: BinaryIO, member: str | None = None, threads: int | None = None, dtype: type = np.float32
) -> tuple[int, int]:
    """Returns the number of words and their dimension."""
    seen = _Seen()
    kept: list[tuple[bytes, np.ndarray, np.ndarray, np.ndarray, np.ndarray]] = []

    def matrix(vectors: VectorFile, stream: Stream) -> Iterator[np.ndarray]:
        with progress("indexing", os.path.getsize(source) if stream.is_plain else None) as advance:
            for words, values, *facts in ordered_map(_describe, vectors.chunks(), threads):
                new = seen.admit(facts[0])
                text = join([words.take(new)])
                kept.append((text.data, text.ends - text.starts, *(fact[new] for fact in facts)))
                yield values if new.all() else values[new]
                advance(stream.advance())
        if not seen.size:
            raise DataError(f"{stream.name} has no vectors")

    writer = SectionWriter(file, "index")
    with open_vector_file(os.fspath(source), member) as stream:
        vectors = VectorFile(stream, dtype)
        writer.add_pieces("vectors", matrix(vectors, stream))
    texts, *arrays = zip(*kept, strict=True)
    sizes, exact, token, is_lower = map(np.concatenate, arrays)
    writer.add_pieces("word_bytes", (np.frombuffer(text, np.uint8) for text in texts))
    writer.add("word_edges", np.append(0, np.cumsum(sizes)))
    writer.add("exact_hashes", exact)
    writer.add("exact_slots", slots_for(exact))
    # Where Madison and madison are both there, the token belongs to madison.
    slots, rows = empty_slots(len(token)), np.flatnonzero(token)
    rows = rows[np.argsort(~is_lower[rows], kind="stable")]
    token[rows[~claim_slots(slots, token, rows)]] = 0
    writer.add("token_hashes", token)
    writer.add("token_slots", slots)
    writer.finish({})

    if repeats := seen.size - len(exact):
        note(f"{stream.name}: {repeats:,} duplicate word{'s' * (repeats > 1)}; the first of each was kept")
    if vectors.promised not in (None, seen.size):
        note(f"{stream.name}: the header promises {vectors.promised:,} rows, but there are {seen.size:,}")
    return len(exact), vectors.dimension
