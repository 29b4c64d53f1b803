"""Writing a file so that its name never stands for a partial result."""

import fcntl
import os
import stat
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

from streamlr.errors import OptionError, StreamlrError

PathName: TypeAlias = str | os.PathLike[str]
TEMPORARY_SUFFIX = ".streamlr-tmp"
COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
ARCHIVES = (".zip", ".tar", ".tgz")
FORMATS_BY_EXTENSION = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
}
FORMATS_BY_EXTENSION |= {".parquet": "parquet", ".npy": "npy"}
FORMATS_BY_EXTENSION |= dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel")
_OTHER_FORMATS = {".txt": "text", ".svm": "svm", ".html": "html", ".htm": "html"}
_OTHER_FORMATS |= {name: name[1:] for name in (*ARCHIVES, ".7z", ".lz4", ".arrow", ".feather", ".orc", ".avro")}
_OTHER_FORMATS |= {name: name[1:] for name in (".pq", ".npz", ".xml", ".pdf", ".png", ".svg", ".sqlite")}


def extension(path: PathName) -> str:
    """The lower-case extension, looking past that of a compression."""
    stem, suffix = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix


def expect_fitting_name(path: PathName, contents: str, formats: Container[str], compresses: bool = True) -> None:
    """Refuse a name that promises another format than these, or a compression that will not be made."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in COMPRESSIONS and not compresses:
        raise OptionError(f"{path} is named as a compressed file, but would hold {contents} as it is")
    named = (FORMATS_BY_EXTENSION | _OTHER_FORMATS).get(extension(path))
    if named is not None and named not in formats:
        raise OptionError(f"{path} is named as a {extension(path)} file, but would hold {contents}")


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


def lock(descriptor: int, what: PathName) -> None:
    """Hold a lock until the descriptor closes, which even SIGKILL does."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StreamlrError(f"another run is writing {what}") from None


def _claim(temporary: str, path: str) -> BinaryIO:
    """Create and lock the temporary file. Its name is fixed, so the next run removes what a killed one left."""
    while True:
        try:
            descriptor, is_new = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), True
        except FileExistsError:
            try:
                descriptor, is_new = os.open(temporary, os.O_RDWR | os.O_NOFOLLOW), False
            except FileNotFoundError:
                continue
        try:
            lock(descriptor, path)
            if _identity(descriptor) == _identity(temporary):
                if is_new:
                    return open(os.dup(descriptor), "wb")
                os.unlink(temporary)
        finally:
            os.close(descriptor)


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    folder, name = os.path.split(target := os.path.realpath(path))
    temporary = os.path.join(folder, "." + os.fsdecode(os.fsencode(name)[-200:]) + TEMPORARY_SUFFIX)
    try:
        file = _claim(temporary, path)
    except OSError as error:
        raise StreamlrError(f"cannot write {path} in {folder}: {error.strerror}") from None
    try:
        with suppress(FileNotFoundError):
            os.fchmod(file.fileno(), stat.S_IMODE(os.stat(target).st_mode) | stat.S_IWUSR)
        yield file
        file.flush()
        os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        if _identity(file.fileno()) == _identity(temporary):
            os.unlink(temporary)
        raise
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # some network file systems cannot sync a folder
        os.fsync(descriptor)
    os.close(descriptor)


@contextmanager
def open_output(path: PathName) -> Iterator[BinaryIO]:
    """A file that takes its name only if the block succeeds. Devices and pipes are written through."""
    path = os.fspath(path)
    try:
        if path in ("-", "/dev/stdout"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with open(path, "ab") if is_stream(path) else _replacing(path) as file:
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
    from xopen import xopen

    with (
        open(file.fileno(), "wb", closefd=False) as borrowed,
        xopen(borrowed, "wb", format=kind, threads=0) as packed,
    ):
        yield packed
