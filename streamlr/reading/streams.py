"""A file or pipe as a stream of UTF-8 bytes, cut into runs of whole records."""

import codecs
import io
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import numpy as np

from streamlr._kernels.columns import Column
from streamlr._kernels.records import find_records
from streamlr.errors import DataError, StreamlrError, describe
from streamlr.options import MAX_ROW_BYTES
from streamlr.system.rereading import KeptFile

CHUNK_BYTES = 2 << 20
HEAD_BYTES = 1 << 17
_KEPT_FILE_BYTES = 64 << 20
_COMPRESSION_MAGICS = {
    b"\x1f\x8b\x08": "gz",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zst",
    b"\x50\x2a\x4d\x18": "zst",
}
_COMPRESSION_MAGICS |= {b"BZh%d%s" % (level, start): "bz2" for level in range(1, 10) for start in (b"1AY", b"\x17rE")}
_PAUSE_SECONDS, _LONGEST_WAIT_SECONDS = 0.001, 0.05

# Bytes that an encoding does not define become invalid UTF-8, which is then reported with its line.
codecs.register_error("streamlr-invalid", lambda error: ("\udcff", error.end))


class Run(NamedTuple):
    """Consecutive whole records. `offsets` and `lines` have one more entry than there are records."""

    records: Column
    offsets: np.ndarray
    lines: np.ndarray
    position: int  # of the records' data, counted from the first run's


class _Layer(io.RawIOBase):
    """Bytes already read, then the rest of a file, through an optional filter."""

    def __init__(self, pending: bytes, rest: Any, convert: Callable[[bytes, bool], bytes] | None = None) -> None:
        self.pending, self.rest, self._convert = memoryview(pending), rest, convert

    def readable(self) -> bool:
        return True

    def readinto(self, out: Any) -> int:
        if not self.pending and self._convert is None:
            return self.rest.readinto(out)
        while not self.pending and self._convert:
            data = self.rest.read(CHUNK_BYTES)
            self.pending = memoryview(self._convert(data, not data))
            if not data:
                break
        size = min(len(out), len(self.pending))
        out[:size], self.pending = self.pending[:size], self.pending[size:]
        return size


class Stream:
    """An opened input, decompressed. `head` is its start, which has not been consumed.

    A `prompt` stream hands over what a pipe has sent so far, without waiting for a full chunk.
    """

    def __init__(self, path: str, member: str | None = None, prompt: bool = False, temp_dir: str | None = None) -> None:
        self.name = "standard input" if path == "-" else path
        self._closing, self._temp_dir = ExitStack(), temp_dir
        self.file = self._closing.enter_context(io.FileIO(0, closefd=False) if path == "-" else io.FileIO(path))
        self._opened = os.fstat(self.file.fileno())
        self.is_regular = stat.S_ISREG(self._opened.st_mode)
        self.is_plain = self.is_regular and path != "-"  # offsets in the stream are offsets in a named file
        self._prompt, self._position, self._mark_size = prompt and not self.is_regular, 0, 0
        self._source: Any = self.file
        self._remaining: int | None = None
        try:
            self._read_head()
            if self.head.startswith(b"PK\x03\x04"):
                self._replace(self._open_member(member))
            if kind := next((kind for magic, kind in _COMPRESSION_MAGICS.items() if self.head.startswith(magic)), None):
                from xopen import xopen

                packed = xopen(io.BufferedReader(self._source, 1 << 16), "rb", format=kind, threads=0)
                self._prompt = False
                self._replace(self._closing.enter_context(packed))
        except BaseException:
            self._closing.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _open_member(self, member: str | None) -> Any:
        import zipfile

        try:
            archive = self._closing.enter_context(zipfile.ZipFile(self.seekable()))
            members = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
            if "xl/workbook.xml" in members:
                raise DataError(f"{self.name} is an Excel workbook; save it as CSV")
            chosen = [name for name in members if member in (None, name, name.rpartition("/")[2])]
            if len(chosen) != 1:
                raise DataError(
                    f"{self.name} holds {', '.join(members[:20])}: "
                    "unpack one, or pick it with `streamlr index --member`"
                )
            return self._closing.enter_context(archive.open(chosen[0]))
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise DataError(f"{self.name}: the archive is cut short or cannot be read: {error}") from None

    def seekable(self) -> Any:
        """The whole stream as a file that can seek: itself, or a temporary copy."""
        if self.is_plain:
            self.file.seek(0)
            return self.file
        import tempfile

        from streamlr.system.spill import spill_folder

        copy = self._closing.enter_context(tempfile.TemporaryFile(dir=spill_folder(self._temp_dir)))  # noqa: SIM115
        while data := self.read(CHUNK_BYTES):
            copy.write(data)
        copy.seek(0)
        return copy

    def _replace(self, source: Any) -> None:
        self._source, self.is_plain = source, False
        self._read_head()

    def _read_head(self, size: int = HEAD_BYTES) -> None:
        self.head = self.read(size)
        while self._prompt and len(self.head) < size and b"\n" not in self.head.lstrip():
            if not (more := self.read(size - len(self.head))):
                break
            self.head += more
        self._source = _Layer(self.head, self._source)

    def look_further(self) -> None:
        """Lengthen the head until it holds a whole line, if the limit on rows allows."""
        size = HEAD_BYTES
        while len(self.head) == size <= MAX_ROW_BYTES and b"\n" not in self.head:
            size *= 8
            self._read_head(size := min(size, MAX_ROW_BYTES + 2))

    def decode(self, encoding: str | None) -> None:
        """From here on give UTF-8 with no byte order mark, and with line feeds if the lines end in CR alone."""
        if encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            decoder = codecs.getincrementaldecoder(encoding)("streamlr-invalid")
            self._replace(
                _Layer(
                    b"", self._source, lambda data, last: decoder.decode(data, last).encode("utf-8", "surrogatepass")
                )
            )
        if self.head.startswith(codecs.BOM_UTF8):
            self._mark_size = len(self.read(3))
            self._read_head()
        # A stray CR inside a row must not split it, so CR ends lines only where it clearly is the custom.
        feeds = self.head.count(b"\n")
        if self.head.count(b"\r") > 5 * feeds and b"\r" in self.head.partition(b"\n")[0].rstrip(b"\r" * (feeds > 0)):
            self._replace(_Layer(b"", self._source, lambda data, last: data.replace(b"\r", b"\n")))

    def restrict(self, start: int, stop: int) -> None:
        """Read only these bytes of a plain file."""
        self._position = self.file.seek(max(start, self._mark_size))
        self._source, self._remaining = self.file, stop - self._position

    def kept(self) -> KeptFile | None:
        """A way to read the runs again, if the file is plain and so large that a copy would be costly."""
        is_large = self.is_plain and self._opened.st_size >= _KEPT_FILE_BYTES
        return KeptFile(self.file.fileno(), self.name, self._mark_size, self._opened) if is_large else None

    def advance(self) -> int:
        """How many bytes of the file were consumed since the last call; 0 for a pipe."""
        before, self._position = self._position, self.file.tell() if self.is_regular else 0
        return max(0, self._position - before)

    def _fill(self, out: memoryview, pause: float = _PAUSE_SECONDS) -> tuple[int, bool]:
        """Read until `out` is full or a prompt pipe pauses. Returns the size, and whether the stream has ended."""
        filled, deadline = 0, None
        try:
            while filled < len(out):
                if filled and self._prompt:
                    deadline = deadline or time.monotonic() + _LONGEST_WAIT_SECONDS
                    is_paused = not self._has_pending() and not select.select([self.file], [], [], pause)[0]
                    if is_paused or time.monotonic() > deadline:
                        break
                if not (size := self._source.readinto(out[filled:][: self._remaining])):
                    return filled, True
                filled += size
                if self._remaining is not None:
                    self._remaining -= size
        except (MemoryError, StreamlrError):
            raise
        except Exception as error:  # each decompressor has errors of its own
            raise DataError(f"{self.name} is cut short or cannot be read: {describe(error)}") from None
        return filled, False

    def _has_pending(self) -> bool:
        layer = self._source
        while isinstance(layer, _Layer) and not layer.pending:
            layer = layer.rest
        return isinstance(layer, _Layer)

    def read(self, size: int) -> bytes:
        out = memoryview(np.empty(size, np.uint8).data)
        return bytes(out[: self._fill(out)[0]])

    def runs(self, most_rows: int, quoted_delimiter: int = 0) -> Iterator[Run]:
        """Cut the stream after whole records. A run's buffer is its own, and may be changed."""
        rest, line, position, ended = np.empty(0, np.uint8), 1, 0, False
        while not ended:
            buffer = np.empty(min(max(CHUNK_BYTES, 2 * len(rest)), MAX_ROW_BYTES + 2), np.uint8)
            buffer[: len(rest)] = rest
            # Inside a long record, waiting for more saves searching the same bytes again and again.
            pause = _PAUSE_SECONDS if len(rest) < CHUNK_BYTES else _LONGEST_WAIT_SECONDS
            size, ended = self._fill(buffer[len(rest) :].data, pause)
            rest = buffer[: len(rest) + size]
            while len(rest):
                records, offsets, lines = find_records(rest, len(rest), quoted_delimiter, ended, most_rows)
                if len(records):
                    yield Run(records, offsets, lines + line, position)
                    rest, line, position = rest[offsets[-1] :], line + int(lines[-1]), position + int(offsets[-1])
                if len(records) < most_rows:
                    break
            if len(rest) > MAX_ROW_BYTES + 1:
                cause = " or opens a quote that never closes" if quoted_delimiter else ""
                raise DataError(f"{self.name}:{line}: the row is longer than the limit of 64 MiB{cause}")
