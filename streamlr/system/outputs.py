"""Writing a file so that its name never stands for a partial result."""

import errno
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

lazy from xopen import xopen

from streamlr.errors import OptionError, StreamlrError
from streamlr.system.access import PRIVATE, inherit_access, set_mode
from streamlr.system.kinds import COMPRESSIONS, PathName, a_file_of, expect_fitting_name, expect_replaceable
from streamlr.system.locks import lock, open_to_lock
from streamlr.system.terminal import without_controls

TEMPORARY_SUFFIX = ".streamlr-tmp"


def refuse_overwriting(outputs: Iterable[PathName | None], inputs: Iterable[PathName | None]) -> None:
    """Refuse an output that is also an input, or that is named twice."""
    read = {_identity(0 if path == "-" else path) for path in inputs if path} - {None}
    written = set()
    for output in filter(None, outputs):
        if _identity(1 if output == "-" else output) in read:
            raise OptionError(f"{'standard output' if output == '-' else output} is both an input and an output")
        if os.path.realpath(output) in written and not is_stream(os.fspath(output)):
            raise OptionError(f"{output} is named as two outputs")
        written.add(os.path.realpath(output))


def _identity(path: PathName | int) -> tuple[int, int] | None:
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status.st_dev, status.st_ino
    return None


def is_stream(path: str) -> bool:
    if path in ("-", "/dev/stdout", "/dev/stderr") or path.startswith(("/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):  # as from a file system that cannot
            raise


def sync_folder(folder: str) -> None:
    with suppress(OSError):  # a folder may be write-only, and some network file systems cannot sync one
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def start_syncing(file: BinaryIO, start: int = 0) -> None:
    """Have Linux send the file, from this byte on, to the disk now, so that a later sync has little to wait for."""
    with suppress(AttributeError, OSError):
        os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)


def _claim(stem: str, mode: int, path: str) -> tuple[BinaryIO, str]:
    """Create and lock the temporary file. Its name is fixed, so the next run removes what a killed one left.

    Without locks a live run cannot be told from a killed one, so each takes a name of its own.
    """
    temporary, creating = stem + TEMPORARY_SUFFIX, os.O_RDWR | os.O_CREAT | os.O_EXCL
    while True:
        try:
            descriptor, is_new = os.open(temporary, creating, mode), True
        except FileExistsError:
            try:
                descriptor = open_to_lock(temporary)
                is_new = False
            except FileNotFoundError:
                continue
        try:
            if not lock(descriptor, path):
                if is_new:
                    os.unlink(temporary)
                temporary = f"{stem}.{os.urandom(6).hex()}{TEMPORARY_SUFFIX}"
                return open(os.open(temporary, creating, mode), "r+b"), temporary
            if _identity(descriptor) == _identity(temporary):
                if is_new:
                    return open(os.dup(descriptor), "r+b"), temporary
                os.unlink(temporary)
        finally:
            os.close(descriptor)


def make_folders(path: PathName) -> None:
    """As os.makedirs, which recurses, and so fails in a very deep folder."""
    missing = []
    folder = os.fspath(path)
    while folder and not os.path.isdir(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    for folder in reversed(missing):
        os.makedirs(folder, exist_ok=True)


@contextmanager
def _replacing(path: str, kind: str | None, unsynced: set[str] | None) -> Iterator[BinaryIO]:
    folder, name = os.path.split(target := os.path.realpath(path))
    has_old = os.path.exists(target)
    stem = os.path.join(folder, "." + os.fsdecode(os.fsencode(name)[-200:]))
    try:
        file, temporary = _claim(stem, PRIVATE if has_old else 0o666, path)
    except OSError as error:
        raise StreamlrError(f"cannot write {path} in {folder}: {error.strerror}") from None
    try:
        mode = inherit_access(file.fileno(), target) if has_old else None
        if mode is not None:
            set_mode(file.fileno(), mode | stat.S_IWUSR)  # so that after a kill, the next run can lock it
        yield file
        file.flush()
        if mode is not None:
            set_mode(file.fileno(), mode)
        sync(file.fileno())
        expect_replaceable(path, kind)  # again, since a run may take hours
        os.replace(temporary, target)
    except BaseException:
        if _identity(file.fileno()) == _identity(temporary):
            os.unlink(temporary)
        raise
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()
    if unsynced is None:
        sync_folder(folder)
    else:
        unsynced.add(folder)


class _Through(io.RawIOBase):
    """A device or a pipe. A terminal is sent no control characters."""

    def __init__(self, file: BinaryIO, outlives_reader: bool) -> None:
        self._file = file
        self._is_terminal = file.isatty()
        self._outlives_reader = outlives_reader

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, data: Any) -> int:
        try:
            self._file.write(without_controls(bytes(data)) if self._is_terminal else data)
            self._file.flush()
        except BrokenPipeError:
            if not self._outlives_reader:
                raise
            discard_output(self.fileno())
        return memoryview(data).nbytes


def discard_output(descriptor: int) -> None:
    """Send to the null device whatever is still written to it."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, descriptor)
    os.close(null)


@contextmanager
def open_output(
    path: PathName, kind: str | None = None, outlives_reader: bool = False, unsynced: set[str] | None = None
) -> Iterator[BinaryIO]:
    """A file that takes its name only if the block succeeds. Devices and pipes are written through.

    `kind` is given for streamlr's own files. If the run `outlives_reader`, a closed pipe only discards the rest.
    With `unsynced`, the file's folder is added to it, for the caller to sync.
    """
    path = os.fspath(path)
    if kind:
        expect_fitting_name(path, a_file_of(kind), compresses=False)
    try:
        if path in ("-", "/dev/stdout"):
            if sys.stdout is None:
                raise StreamlrError("standard output is closed; give an --output")
            yield cast(BinaryIO, _Through(sys.stdout.buffer, outlives_reader))
        elif is_stream(path):
            with open(path, "ab") as device:
                yield cast(BinaryIO, _Through(device, outlives_reader))
        else:
            expect_replaceable(path, kind)
            with _replacing(path, kind, unsynced) as file:
                yield file
    except OSError as error:
        error.filename = error.filename or ("standard output" if path == "-" else path)
        raise


@contextmanager
def compressing(file: BinaryIO, path: PathName) -> Iterator[BinaryIO]:
    """Compress what is written to `file` if `path` asks for that by its extension."""
    kind = COMPRESSIONS.get(os.path.splitext(path)[1].lower())
    if kind is None:
        yield file
        return
    with (
        open(file.fileno(), "wb", closefd=False) as borrowed,
        xopen(borrowed, "wb", format=kind, threads=0) as packed,
    ):
        yield packed
