"""svmlight files: sparse rows, with a number for each label."""

import os
import pickle
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streamlr._kernels.base.columns import Column, join
from streamlr._kernels.reading.numbers import format_rows, format_sparse
from streamlr._kernels.text.normalize import NEWEST_TABLE, token_table
from streamlr.model.features import TextFeatures
from streamlr.options import FeatureOptions
from streamlr.reading.files import LABELS_SUFFIX
from streamlr.reading.label_sets import LabelSet
from streamlr.reading.labels import Labelled
from streamlr.reading.spelling import NUMBER, sorted_labels
from streamlr.scoring.cells import escaped_names, joined_groups
from streamlr.system.outputs import open_output
from streamlr.system.spill import spill_folder
from streamlr.vectors.index import Vectors


def sparse_cells(texts: Column, options: FeatureOptions, vectors: Vectors | None, bits: int) -> Column:
    """Columns from 1 hold the mean vector, and the next 2^bits the hashed n-grams."""
    offsets, keys, values = TextFeatures(options, token_table(NEWEST_TABLE)).featurizer().sparse(texts)
    column_mask = (1 << bits) - 1
    dimension = vectors.dimension if vectors else 0
    entries = np.repeat(np.arange(len(texts)) << bits, np.diff(offsets)) | keys & column_mask  # row, then column
    order = np.argsort(entries) if values is not None else None
    entries = np.sort(entries)
    firsts = np.flatnonzero(np.diff(entries, prepend=-1))  # n-grams that share a column add up
    if values is None or not len(entries):
        sums = np.diff(firsts, append=len(entries))
    else:
        sums = np.add.reduceat(values[order], firsts)
    entries = entries[firsts]
    edges = np.searchsorted(entries, np.arange(len(texts) + 1) << bits)
    ngrams = format_sparse(edges, (entries & column_mask) + dimension + 1, sums.astype(np.float32))
    if vectors is None:
        return ngrams
    return join([format_rows(vectors.column_means(texts), Column.of([f" {n + 1}:" for n in range(dimension)])), ngrams])


def _numbering(labels: list[bytes], folder: Path) -> list[bytes]:
    """The list beside another .svm file that has most of these labels, or whose labels are mostly these; or else []."""
    keys = {label.decode().casefold() for label in labels}

    def shared(listed: list[bytes]) -> int:
        return sum(label.decode(errors="replace").casefold() in keys for label in listed)

    lists = [path.read_bytes().splitlines() for path in sorted(folder.glob(f"*.svm*{LABELS_SUFFIX}"))]
    fitting = [listed for listed in lists if 2 * shared(listed) >= min(len(keys), len(listed)) > 0]
    return max(fitting, key=lambda listed: (shared(listed), len(listed)), default=[])


def _label_cells(names: list[str], path: str) -> tuple[list[str], list[bytes]]:
    """What is written for each label and then for a row without one; and the list that the numbers refer to."""
    ordered = sorted_labels(names)
    written = dict(zip(ordered, escaped_names(ordered, "tsv"), strict=True))
    listed = _numbering(list(written.values()), Path(path).parent)
    numbers = {label.decode(errors="replace").casefold(): number for number, label in enumerate(listed)}
    new = [label for label in written.values() if label.decode().casefold() not in numbers]
    if names and (new or not listed) and all(map(NUMBER.fullmatch, names)):
        return [*names, "nan"], []
    numbers |= {label.decode().casefold(): number for number, label in enumerate(new, len(listed))}
    return [*(str(numbers[written[name].decode().casefold()]) for name in names), "-1"], listed + new


def write_svm(chunks: Iterable[tuple[Column, Labelled]], file: BinaryIO, path: str, temp_dir: str | None) -> None:
    """The rows wait in a temporary file, since no label can be numbered until all are known."""
    labels = LabelSet()
    with tempfile.TemporaryFile(dir=spill_folder(temp_dir)) as waiting:
        for features, labelled in chunks:
            batch = labels.numbered(labelled)
            pickle.dump((features, batch.edges, batch.labels), waiting, pickle.HIGHEST_PROTOCOL)
        cells, listed = _label_cells(labels.names, path)
        waiting.seek(0)
        while waiting.peek(1):
            features, edges, numbers = pickle.load(waiting)
            written = joined_groups(Column.of(cells).take(numbers), edges, b",")
            missing = Column.of(["", cells[-1]]).take((np.diff(edges) == 0).view(np.uint8))
            file.write(join([written, missing, features, b"\n"]).data)
    if listed:
        with open_output(path + LABELS_SUFFIX) as labels_file:
            labels_file.write(b"\n".join(listed) + b"\n")
    elif os.path.exists(path + LABELS_SUFFIX):
        os.unlink(path + LABELS_SUFFIX)  # it would misname the new rows
