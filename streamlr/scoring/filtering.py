"""Writing the records that pass a filter, from one or more files, as one file of the same kind."""

from contextlib import ExitStack
from typing import Any, BinaryIO

from streamlr._kernels.base.columns import Column, join
from streamlr.errors import DataError, OptionError
from streamlr.reading.layout import Layout
from streamlr.system.kinds import FORMATS_BY_EXTENSION, expect_fitting_name, extension


def packed_records(raw: Any, passes: Any, layout: Layout) -> Any:
    """Those that pass, as bytes or as an Arrow table. Each element of a JSON array comes after a comma."""
    if not isinstance(raw, Column):
        return raw.filter(passes)
    return join([b",\n", raw.take(passes)] if layout.format == "json" else [raw.take(passes)]).data


def _formats_held(layout: Layout, input_name: str) -> set[str]:
    """What an output of such records may be named like."""
    if layout.format == "parquet":
        return {"parquet"}
    if layout.format in ("json", "jsonl"):
        return {"text", layout.format, "json"}
    if layout.format == "excel":
        return {"text", "csv"}
    is_tabbed = layout.dialect is None or layout.dialect.delimiter == "\t"
    return {"text", "tsv" if is_tabbed else "csv", FORMATS_BY_EXTENSION.get(extension(input_name), "text")}


class FilterWriter:
    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file, self._path, self._closing = file, path, ExitStack()
        self._shape: Any = None
        self._is_array = self._has_records = self._is_in_a_line = False

    def __enter__(self) -> "FilterWriter":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self._closing.close()
        if kind is None and self._is_array:
            self._file.write(b"\n]\n")
        if kind is None and self._shape is None and extension(self._path) == ".parquet":
            raise OptionError(f"{self._path} is named as Parquet, but the input has no Parquet file")

    def _begin(self, passing: Any, layout: Layout, name: str) -> None:
        expect_fitting_name(self._path, f"the records of {name}", _formats_held(layout, name))
        self._is_array = layout.format == "json"
        if isinstance(passing, bytes):
            self._file.write(b"[" if self._is_array else layout.header_line)
        else:
            from pyarrow.parquet import ParquetWriter

            self._parquet = self._closing.enter_context(ParquetWriter(self._file, passing.schema))

    def write(self, passing: Any, layout: Layout, name: str) -> None:
        shape = passing.schema if not isinstance(passing, bytes) else None
        if shape is None:
            shape = (
                layout.format.replace("excel", "csv"),
                layout.dialect and layout.dialect.delimiter,
                layout.header_line.rstrip(),
            )
        if self._shape is None:
            self._shape = shape
            self._begin(passing, layout, name)
        if type(shape) is not type(self._shape) or shape != self._shape:
            raise DataError(
                f"{name} has another format or other columns than the input before it, so --filter cannot join them"
            )
        if not isinstance(passing, bytes):
            self._parquet.write_table(passing)
        elif self._is_array:
            self._file.write(passing if self._has_records else passing[1:])
        elif passing:
            self._file.write(b"\n" + passing if self._is_in_a_line else passing)
            self._is_in_a_line = not passing.endswith(b"\n")
        self._has_records |= len(passing) > 0
