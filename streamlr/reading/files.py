"""Which files an input names, in which order, and what their names say."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from streamlr.system.kinds import ARCHIVES, COMPRESSIONS, FORMATS_BY_EXTENSION, PathName, extension

LABELS_SUFFIX = ".labels.txt"  # of the file beside a matrix
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp", "~")
_BOOKKEEPING = re.compile(r"__MACOSX|_SUCCESS|_temporary|_(common_|spark_)?metadata|_delta_log|_(committed|started)_.*")
_FILE_TYPES = {*FORMATS_BY_EXTENSION, *COMPRESSIONS, *ARCHIVES}
_FILE_TYPES |= {".txt", ".text", ".dat", ".data", ".log", ".md", ".htm", ".html", ".xml", ".eml", ".ft"}


class InputFile(NamedTuple):
    """A file, a member of an archive, or the whole lines between two bytes of a file."""

    path: str
    inner_path: str = ""  # below the folder or archive that was named
    is_loose: bool = False  # it lies beside subfolders, and not in one
    opener: Callable[[], Any] | None = None  # where the path cannot be opened
    start: int = 0
    stop: int | None = None
    when_split: os.stat_result | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @property
    def named_format(self) -> str | None:
        return FORMATS_BY_EXTENSION.get(extension(self.path))

    def label(self, source: str) -> str:
        """The name of its "folder" or of the "file". Only the usual extensions go, so sci.med stays whole."""
        folder, name = os.path.split(os.path.abspath(self.path))
        label = os.path.basename(folder) if source == "folder" else name
        while os.path.splitext(label)[1].lower() in _FILE_TYPES:
            label = os.path.splitext(label)[0]
        return label


def is_unfinished(name: str) -> bool:
    """Whether the name marks a file that is hidden, or still being written."""
    return name.startswith((".", "~$")) or name.endswith(_UNFINISHED)


def is_left_out(name: str) -> bool:
    return is_unfinished(name) or bool(_BOOKKEEPING.fullmatch(name)) or name.endswith(".npy" + LABELS_SUFFIX)


def as_in_a_folder(files: list[InputFile]) -> list[InputFile]:
    """The files of one folder or archive, by name, without those that Parquet readers pass over."""
    if any(file.named_format == "parquet" for file in files):
        files = [file for file in files if not re.search("(^|/)_", file.inner_path)]
    depths = [file.inner_path.count("/") for file in files]
    if depths and (top := min(depths)) < max(depths):
        files = [file._replace(is_loose=depth == top) for file, depth in zip(files, depths, strict=True)]
    return sorted(files, key=lambda file: file.inner_path.split("/"))


def files_in(folder: str, leave_out: PathName | None = None) -> list[InputFile]:
    """The finished files in a folder and its subfolders. Links are followed, but no subfolder is read twice."""
    root = os.path.join(os.path.realpath(folder), "")
    visited = {os.path.realpath(leave_out)} if leave_out else set()

    def walk(path: str, prefix: str) -> Iterator[InputFile]:
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if is_left_out(entry.name):
                continue
            if entry.is_file():
                yield InputFile(entry.path, prefix + entry.name)
            elif entry.is_dir() and (target := os.path.realpath(entry.path)) not in visited:
                is_inside = target.startswith(root)
                is_above = root.startswith(os.path.join(target, ""))
                if not (entry.is_symlink() and (is_inside or is_above)):
                    visited.add(target)
                    yield from walk(entry.path, f"{prefix}{entry.name}/")

    return as_in_a_folder(list(walk(folder, "")))


def input_files(source: Any) -> list[InputFile] | None:
    """The files that a source names, or None if it holds rows itself."""
    named = [source] if isinstance(source, str | os.PathLike | InputFile) else source
    if not (isinstance(named, list | tuple) and named):
        return None
    if all(isinstance(file, InputFile) for file in named):
        return list(named)
    if not all(isinstance(path, str | os.PathLike) for path in named):
        return None
    files = []
    for path in map(os.fspath, named):
        if path != "-":
            os.stat(path)  # a misspelt last file must not be found after the work on the others
        files += files_in(path) if path != "-" and os.path.isdir(path) else [InputFile(path)]
    return files


def paths_of(source: Any) -> list[str] | None:
    files = input_files(source)
    return None if files is None else [file.path for file in files]


def label_source(files: list[InputFile]) -> str | None:
    """Which name, if any, would tell these files' classes apart."""
    for source in ("folder", "file"):
        if any(file.label(source) != files[0].label(source) for file in files[1:]):
            return source
    return None
