"""Finding the index for `--vectors`: the file itself, or one made once in the user's cache."""

import fcntl
import os
import re
from collections.abc import Callable

from xxhash import xxh3_64_hexdigest

from streamlr.errors import StreamlrError
from streamlr.system.extras import require
from streamlr.system.outputs import PathName, open_output
from streamlr.system.rereading import stamp_of
from streamlr.system.sections import FORMAT_VERSION, kind_of_file

HUB_REPOSITORY = "stanfordnlp/glove"
_ARCHIVES = {
    r"glove\.6B\.(50|100|200|300)d": "glove.6B.zip",
    r"glove\.42B\.300d": "glove.42B.300d.zip",
    r"glove\.840B\.300d": "glove.840B.300d.zip",
    r"glove\.twitter\.27B\.(25|50|100|200)d": "glove.twitter.27B.zip",
}


def download(name: str) -> tuple[str, str] | None:
    """The archive and its member, if this is one of Stanford's names and not a file."""
    if (archive := _archive(name)) is None:
        return None
    hub = require("huggingface_hub", f"downloading {name}")
    try:
        return hub.hf_hub_download(HUB_REPOSITORY, archive), f"{name}.txt"
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        reason = str(error).strip().partition("\n")[0]
        raise StreamlrError(f"cannot download {archive} from {HUB_REPOSITORY} on Hugging Face: {reason}") from None


def _archive(name: str) -> str | None:
    archives = (archive for pattern, archive in _ARCHIVES.items() if re.fullmatch(pattern, name))
    return None if os.path.exists(name) else next(archives, None)


def _cached(family: str, version: str, source: Callable[[], tuple[str, str | None]], reuse: bool = True) -> str:
    from pathlib import Path

    from platformdirs import user_cache_path

    from streamlr.vectors.building import write_index

    folder = Path(os.environ.get("STREAMLR_CACHE") or user_cache_path("streamlr"))
    path = folder / f"{family}.{version}.v{FORMAT_VERSION}.idx"
    if not (reuse and path.exists()):
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # a second run waits, then finds the work done
            if not (reuse and path.exists()):
                vectors, member = source()
                with open_output(path) as file:
                    write_index(vectors, file, member)
                for outdated in set(folder.glob(f"{family}.*.v{FORMAT_VERSION}.idx")) - {path}:
                    outdated.unlink()
    return str(path)


def index_path(vectors: PathName) -> str:
    name = os.fspath(vectors)
    if _archive(name):
        return _cached(name, "hub", lambda: download(name))  # type: ignore[arg-type, return-value]
    if kind_of_file(name) == "index":
        return name
    status, is_file = os.stat(name), os.path.isfile(name)
    family = xxh3_64_hexdigest(os.fsencode(os.path.realpath(name))) if is_file else "pipe"
    version = xxh3_64_hexdigest(repr(stamp_of(status)).encode())
    return _cached(family, version, lambda: (name, None), reuse=is_file)
