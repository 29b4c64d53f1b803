"""Writing features for other programs: mean vectors as .tsv or .npy, and sparse rows as .svm."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streamlr._kernels.base.columns import Column, join
from streamlr._kernels.reading.numbers import format_rows
from streamlr.cluster.mapping import map_anywhere
from streamlr.errors import DataError, OptionError
from streamlr.options import FeatureOptions, InputOptions, RunOptions
from streamlr.reading.labels import Labelled, LabelReader, Targets
from streamlr.reading.matrices import labels_path
from streamlr.reading.records import BadRows, Records, Request
from streamlr.scoring.cells import escaped_names, joined_groups
from streamlr.scoring.svm import sparse_cells, write_svm
from streamlr.system.kinds import extension
from streamlr.system.outputs import compressing, open_output, sync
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


def _write_npy(chunks: Iterable[tuple[np.ndarray, bytes]], file: BinaryIO, path: str, dimension: int) -> None:
    if not file.seekable():
        raise OptionError(f"{path}: a .npy output must be a regular file")
    with open_output(labels_path(path)) as labels_file:
        rows = 0
        file.write(_npy_header(rows, dimension))
        for means, labels in chunks:
            file.write(means.data)
            labels_file.write(labels)
            rows += len(means)
        file.seek(0)
        file.write(_npy_header(rows, dimension))
        for written in (file, labels_file):
            written.flush()
            sync(written.fileno())
        # Two files cannot be renamed at once; an old matrix must never stand beside the new labels.
        Path(os.path.realpath(path)).unlink(missing_ok=True)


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
    kind = output_kind(path)
    dimension = vectors.dimension if vectors else 0
    if vectors is None and (kind != "svm" or not (options.ngrams or options.char_range[0])):
        raise OptionError(f"there is nothing to write to .{kind} without --vectors; n-grams go to a .svm file")
    request = Request(reading, labels="optional").with_width(dimension)
    read_labels = LabelReader(Targets.ONE_LABEL, request)
    rows = 0
    bad_rows = BadRows()

    def work(records: Records) -> tuple[Any, Labelled]:
        labelled = read_labels(records)
        batch = labelled.batch
        if not isinstance(texts := batch.features, Column):
            raise DataError(f"{records.origin.name} holds dense features already")
        without_texts = labelled._replace(batch=batch.without_features())
        if vectors is None or kind == "svm":
            return sparse_cells(texts, options, vectors, bits), without_texts
        labels = joined_groups(escaped_names(labelled.names, "tsv").take(batch.labels), batch.edges, b",")
        means = vectors.column_means(texts)
        return (means, join([labels, b"\n"]).data) if kind == "npy" else vector_lines(labels, means), without_texts

    def chunks() -> Iterator[tuple[Any, Labelled]]:
        nonlocal rows, bad_rows
        for features, labelled in map_anywhere(work, source, request, run, "featurizing"):
            rows += len(labelled.batch)
            bad_rows = bad_rows.plus(labelled.bad_rows)
            yield features, labelled
        bad_rows.expect_others(rows)

    with open_output(path) as raw, compressing(raw, path) as file:
        if kind == "svm":
            write_svm(chunks(), file, path, run.temp_dir)
        elif kind == "npy":
            _write_npy((features for features, _ in chunks()), file, path, dimension)
        else:
            file.writelines(lines for lines, _ in chunks())
    bad_rows.report()
    return rows
