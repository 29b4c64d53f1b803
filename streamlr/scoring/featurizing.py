"""Writing features for other programs: mean vectors as .tsv or .npy, and sparse rows as .svm."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streamlr._kernels.base.columns import Column, join
from streamlr._kernels.reading.numbers import format_rows, format_sparse, parse_numbers
from streamlr._kernels.text.features import Featurizer
from streamlr.cluster.mapping import map_anywhere
from streamlr.errors import DataError, OptionError
from streamlr.model.scorers import featurizer_arguments
from streamlr.options import FeatureOptions, InputOptions, RunOptions
from streamlr.reading.label_sets import LabelSet
from streamlr.reading.labels import Batch, LabelReader
from streamlr.reading.matrices import labels_path
from streamlr.reading.records import BadRows, Records, Request
from streamlr.scoring.cells import escaped_names, joined_groups
from streamlr.system.outputs import compressing, extension, open_output
from streamlr.vectors.index import Vectors

_NPY_HEADER_BYTES = 128


def output_kind(path: str) -> str:
    kind = "tsv" if path == "-" or path.startswith("/dev/") else extension(path)[1:]
    if kind not in ("tsv", "npy", "svm") or (kind == "npy" and not path.lower().endswith(".npy")):
        raise OptionError(f"{path}: the output must end in .tsv, .npy or .svm")
    return kind


def vector_lines(labels: Column, means: np.ndarray) -> bytes:
    return join([labels, format_rows(means, Column.of([b"\t"] * means.shape[1])), b"\n"]).data


def _npy_header(rows: int, dimension: int) -> bytes:
    """Of one size whatever the shape, so that it can be written again when the rows are counted."""
    facts = repr({"descr": "<f4", "fortran_order": False, "shape": (rows, dimension)}).encode()
    return (
        b"\x93NUMPY\x01\x00"
        + (_NPY_HEADER_BYTES - 10).to_bytes(2, "little")
        + facts.ljust(_NPY_HEADER_BYTES - 11)
        + b"\n"
    )


def _sparse_cells(texts: Column, options: FeatureOptions, vectors: Vectors | None, bits: int) -> Column:
    """Columns from 1 hold the mean vector, and the next 2^bits the hashed n-grams."""
    offsets, keys, values = Featurizer(*featurizer_arguments(options)).sparse(texts)
    cells = np.repeat(np.arange(len(texts)) << bits, np.diff(offsets)) | keys & (1 << bits) - 1
    order = np.argsort(cells) if values is not None else None
    cells = np.sort(cells)
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))  # n-grams that share a column add up
    sums = (
        np.diff(firsts, append=len(cells))
        if values is None or not len(cells)
        else np.add.reduceat(values[order], firsts)
    )
    cells, dimension = cells[firsts], vectors.dimension if vectors else 0
    edges = np.searchsorted(cells, np.arange(len(texts) + 1) << bits)
    ngrams = format_sparse(edges, (cells & (1 << bits) - 1) + dimension + 1, sums.astype(np.float32))
    if vectors is None:
        return ngrams
    return join([format_rows(vectors.column_means(texts), Column.of([f" {n + 1}:" for n in range(dimension)])), ngrams])


class _SvmLabels:
    """svmlight takes only numbers, so other labels are numbered from 0 as they are met."""

    def __init__(self) -> None:
        self.words = LabelSet()
        self._are_numbers: bool | None = None

    def cells(self, batch: Batch) -> Column:
        names = Column.of(batch.names)
        is_number = np.isfinite(parse_numbers(names))
        if self._are_numbers is None and batch.names:
            self._are_numbers = bool(is_number[0])
        if self._are_numbers and not is_number.all():
            place = batch.origin.place(batch.name_lines[np.argmin(is_number)])
            raise DataError(f"{place}: .svm labels must be all numbers or start with a word; see --label-map")
        if not self._are_numbers:
            batch.targets = self.words.numbers_of(batch)[batch.targets]
            names = Column.of(list(map(str, range(len(self.words.names)))))
        labels = joined_groups(names.take(batch.targets), batch.edges, b",")
        return join([labels, Column.of([b"", b"0"]).take((labels.starts == labels.ends).view(np.uint8))])


def featurize(
    source: Any,
    path: str,
    vectors: Vectors | None,
    options: FeatureOptions,
    bits: int,
    reading: InputOptions,
    run: RunOptions,
) -> int:
    """Returns the number of rows written."""
    kind, dimension = output_kind(path), vectors.dimension if vectors else 0
    if vectors is None and (kind != "svm" or not (options.ngrams or options.char_range[0])):
        raise OptionError(f"there is nothing to write to .{kind} without --vectors; n-grams go to a .svm file")
    request = Request(reading, labels="optional").with_width(dimension)
    read_labels, svm_labels = LabelReader("classes", request), _SvmLabels()

    def work(records: Records) -> tuple[Any, Any, Batch]:
        batch = read_labels(records)
        if not isinstance(texts := batch.features, Column):
            raise DataError(f"{records.origin.name} holds dense features already")
        facts = replace(batch, features=np.empty(0))
        if vectors is None or kind == "svm":
            return _sparse_cells(texts, options, vectors, bits), None, facts
        labels = joined_groups(escaped_names(batch.names, "tsv").take(batch.targets), batch.edges, b",")
        means = vectors.column_means(texts)
        return (
            (means, join([labels, b"\n"]).data, facts) if kind == "npy" else (vector_lines(labels, means), None, facts)
        )

    rows, bad_rows = 0, BadRows()
    with ExitStack() as stack:
        file: BinaryIO = stack.enter_context(compressing(stack.enter_context(open_output(path)), path))
        if kind == "npy":
            if not (file.seekable() and (os.path.isfile(path) or not os.path.exists(path))):
                raise OptionError(f"{path}: a .npy output must be a regular file")
            labels_file = stack.enter_context(open_output(labels_path(path)))
            file.write(_npy_header(0, dimension))
        for features, labels, batch in map_anywhere(work, source, request, run, "featurizing"):
            rows, bad_rows = rows + len(batch), bad_rows.plus(batch.bad_rows)
            file.write(join([svm_labels.cells(batch), features, b"\n"]).data if kind == "svm" else features)
            if kind == "npy":
                labels_file.write(labels)
        if kind == "npy":
            file.seek(0)
            file.write(_npy_header(rows, dimension))
            for written in (file, labels_file):
                written.flush()
                os.fsync(written.fileno())
            # Two files cannot be renamed at once; an old matrix must never stand beside the new labels.
            Path(os.path.realpath(path)).unlink(missing_ok=True)
        elif svm_labels.words.names:
            with open_output(labels_path(path)) as labels_file:
                labels_file.write(join([escaped_names(svm_labels.words.names, "tsv"), b"\n"]).data)
    bad_rows.report()
    return rows
