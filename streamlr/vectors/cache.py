"""Finding the index for `--vectors`: the file itself, or one made once in the user's cache."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from xxhash import xxh3_64_hexdigest

from streamlr.errors import DataError, StreamlrError
from streamlr.system.extras import require
from streamlr.system.kinds import PathName, kind_of_file
from streamlr.system.locks import lock
from streamlr.system.outputs import open_output
from streamlr.system.rereading import stamp_of
from streamlr.system.sections import FORMAT_VERSION, Sections

HUB_REPOSITORY = "stanfordnlp/glove"
_ARCHIVES = {
    r"glove\.6B\.(50|100|200|300)d": "glove.6B.zip",
    r"glove\.42B\.300d": "glove.42B.300d.zip",
    r"glove\.840B\.300d": "glove.840B.300d.zip",
    r"glove\.twitter\.27B\.(25|50|100|200)d": "glove.twitter.27B.zip",
}


def _archive(name: str) -> str | None:
    """Where one of Stanford's names, which is not also a file, is downloaded from."""
    archives = (archive for pattern, archive in _ARCHIVES.items() if re.fullmatch(pattern, name))
    return None if os.path.exists(name) else next(archives, None)


@contextmanager
def vector_file(name: str, member: str | None = None) -> Iterator[tuple[str, str | None]]:
    """The file to read and its member. A name is downloaded, and a download that cannot be read is not kept."""
    if (archive := _archive(name)) is None:
        yield name, member
        return
    hub = require("huggingface_hub", f"downloading {name}")
    try:
        path = hub.hf_hub_download(HUB_REPOSITORY, archive)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        reason = str(error).strip().partition("\n")[0]
        raise StreamlrError(f"cannot download {archive} from {HUB_REPOSITORY} on Hugging Face: {reason}") from None
    try:
        yield path, f"{name}.txt"
    except DataError as error:
        for damaged in {os.path.realpath(path), path}:  # the library links a name to the bytes
            os.unlink(damaged)
        raise DataError(f"{error}. The download was damaged and is removed, so the next run fetches it again") from None


def _cached(name: str, source: str | None) -> str:
    """`source` stands for the bytes that `name` has now, unless it is a pipe.

    An index is named by its contents and never removed, since saved models may refer to it.
    """
    from pathlib import Path

    from platformdirs import user_cache_path

    from streamlr.vectors.building import write_index

    folder = Path(os.environ.get("STREAMLR_CACHE") or user_cache_path("streamlr"))
    pointer = folder / f"{source or 'pipe'}.v{FORMAT_VERSION}.name"

    def made() -> Path | None:
        index = folder / pointer.read_text() if source and pointer.exists() else None
        return index if index and index.is_file() else None

    if (index := made()) is None:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as turn:
            # A second run waits, then finds the work done.
            new = folder / ("new.idx" if lock(turn.fileno(), folder, wait=True) else f"{os.urandom(6).hex()}.idx")
            if (index := made()) is None:
                with open_output(new, "index") as file, vector_file(name) as (path, member):
                    write_index(path, file, member)
                index = new.replace(folder / f"{Sections.map(new, 'index').fingerprint}.idx")
                with open_output(pointer) as file:
                    file.write(index.name.encode())
    return str(index)


def index_path(vectors: PathName) -> str:
    name = os.fspath(vectors)
    if _archive(name):
        return _cached(name, name)
    if kind_of_file(name) == "index":
        return name
    if not os.path.isfile(name):
        return _cached(name, None)
    return _cached(name, xxh3_64_hexdigest(repr((os.path.realpath(name), stamp_of(os.stat(name)))).encode()))
