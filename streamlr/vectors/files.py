"""Vector files as Stanford, word2vec and fastText distribute them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.reading.numbers import parse_named_rows
from streamlr._kernels.reading.records import Status, screen
from streamlr.errors import DataError
from streamlr.options import MAX_DIMENSION, MAX_ROW_BYTES
from streamlr.reading import streams
from streamlr.reading.archives import is_zip, zip_members
from streamlr.reading.files import InputFile
from streamlr.reading.records import rows_that_fit
from streamlr.reading.runs import Run, runs
from streamlr.reading.streams import Stream
from streamlr.system.kinds import a_file_of, kind_of
from streamlr.system.terminal import printable

WordChunk = Callable[[], tuple[Column, np.ndarray]]

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*\r*[\r\n]")
_NUMERIC = re.compile(rb"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f\x80-\xff]")


def _trailing_numbers(line: bytes) -> int:
    fields = line.rsplit(None, MAX_DIMENSION + 2)[:0:-1]
    return next((count for count, field in enumerate(fields) if not _NUMERIC.fullmatch(field)), len(fields))


@contextmanager
def open_vector_file(path: str, member: str | None) -> Iterator[Stream]:
    """The file itself, or if it is a zip archive, its one member or the one with this name."""
    with Stream(InputFile(path)) as stream:
        if not is_zip(stream.head):
            yield stream
            return
        members = zip_members(stream, stream.seekable())
        chosen = [file for file in members if member in (None, file.inner_path, os.path.basename(file.path))]
        if len(chosen) != 1:
            names = printable(", ".join(file.inner_path for file in members[:20]))
            raise DataError(f"{stream.name} holds {names}: unpack one, or pick it with `streamlr index --member`")
        with Stream(chosen[0]) as unpacked:
            yield unpacked


class VectorFile:
    """`promised` is the number of rows that the header gives, if there is one."""

    def __init__(self, stream: Stream, dtype: type) -> None:
        self._stream, self._dtype, self._name = stream, dtype, stream.name
        self.promised: int | None = None
        if kind := kind_of(stream.head):
            hint = "; use the .vec file that comes with it" if kind.startswith("fastText") else ""
            raise DataError(f"{self._name} is {a_file_of(kind)}, not a vector file{hint}")
        header = _HEADER.match(stream.head)
        self._is_binary = bool(header) and self._is_binary_row(stream.head[header.end() :], int(header[2]))  # type: ignore[union-attr, index]
        if not self._is_binary:
            stream.decode(None)
            stream.end_lines_in_feeds()
            while b"\n" not in stream.head and not stream.head_is_whole and len(stream.head) < MAX_ROW_BYTES:
                stream.lengthen_head(MAX_ROW_BYTES)
            header = _HEADER.match(stream.head)
        lines = [line for line in stream.head.split(b"\n", 20)[:20] if line.strip()]
        if len(lines) > 1 and len(stream.head) >= streams.HEAD_BYTES:
            lines.pop()  # it may be cut
        # The first row may be the broken one, so the rows vote; "5 3" is no header if they have one number each.
        votes = Counter(sorted(map(_trailing_numbers, lines[bool(header) :]), reverse=True))
        self.dimension = votes.most_common(1)[0][0] if votes else 0
        self._header_size = 0
        if header and (self._is_binary or self.dimension != 1 or int(header[2]) == 1):
            self.promised = int(header[1])
            self.dimension = int(header[2])
            self._header_size = header.end()
        if self.dimension == 0:
            raise DataError(f"{self._name}:1: expected a word and its numbers; this is not a vector file")
        if self.dimension > MAX_DIMENSION:
            raise DataError(f"{self._name}:1: a vector has at most {MAX_DIMENSION:,} dimensions")

    @staticmethod
    def _is_binary_row(data: bytes, dimension: int) -> bool:
        line = data.partition(b"\n")[0].partition(b"\r")[0]
        values = re.split(rb"[ \t]", data, maxsplit=1)[-1][: 4 * dimension]
        is_text = _trailing_numbers(line) >= min(dimension, 2)
        return not is_text and bool(_CONTROL.search(values))

    def chunks(self) -> Iterator[WordChunk]:
        header = self._stream.read(self._header_size)
        if self._is_binary:
            return self._binary_chunks()
        found = runs(self._stream, rows_that_fit(self.dimension))
        return (partial(self._parse, run, header.count(b"\n")) for run in found)

    def _parse(self, run: Run, lines_before: int) -> tuple[Column, np.ndarray]:
        rows = np.flatnonzero(screen(run.records, b" \t\r") != Status.BLANK)
        values: np.ndarray = np.empty((len(rows), self.dimension), self._dtype)
        words, fits = parse_named_rows(run.records.take(rows), values)
        if not fits.all():
            line = run.lines[rows[np.argmin(fits)]] + lines_before
            raise DataError(f"{self._name}:{line}: expected a word and {self.dimension} finite numbers")
        return words, values

    def _binary_chunks(self) -> Iterator[WordChunk]:
        """word2vec's binary rows: the word, a space, little-endian floats, and in some writers a line feed."""
        size, rest, done = 4 * self.dimension, b"", 0
        while len(rest) <= MAX_ROW_BYTES and (data := self._stream.read(max(streams.CHUNK_BYTES, len(rest)))):
            data, start, words, vectors = rest + data, 0, [], []
            while 0 <= (space := data.find(b" ", start)) < len(data) - size:
                words.append(data[start:space].lstrip(b"\n"))
                vectors.append(data[space + 1 : (start := space + 1 + size)])
            values = np.frombuffer(b"".join(vectors), "<f4").reshape(-1, self.dimension)
            if not (is_finite := np.isfinite(values).all(axis=1)).all():
                raise DataError(f"{self._name}, row {done + is_finite.argmin() + 1}: a value is not finite")
            yield partial(tuple, (Column.of(words), values.astype(self._dtype)))  # type: ignore[misc]
            rest, done = data[start:], done + len(words)
        if rest.strip():
            raise DataError(f"{self._name}, row {done + 1}: the row is cut short")
