"""From label cells to targets: label maps, and rows that have no usable label."""

import re
from collections.abc import Callable
from copy import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column, distinct, ranges
from streamlr._kernels.reading.numbers import parse_numbers
from streamlr.errors import quoted
from streamlr.reading.layout import Layout
from streamlr.reading.records import NOT_UTF8, BadRows, Origin, Records, Request, take
from streamlr.reading.spelling import FORMULA_ERRORS, NUMBER, PLACEHOLDERS, folded, labels_in, standard_label
from streamlr.values import Value

_LONGEST_LABEL = 1000
_LARGEST_NUMBER, _LARGEST_WEIGHT = 1e18, 1e30
_RANGE = re.compile(r"(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)", re.ASCII)


class Targets(StrEnum):
    """What a row's label cell holds."""

    ONE_LABEL = "one label"
    SEVERAL_LABELS = "several labels"
    NUMBER = "number"
    PROBABILITY = "probability"  # of the label 1. The row's label is the likelier of 0 and 1.


SHARE = np.dtype([("label", np.uint32), ("share", np.float32)])


class Shares(NamedTuple):
    """The labels' probabilities that rows are to be taught. Row i has entries[edges[i]:edges[i + 1]]; others are 0."""

    edges: np.ndarray
    entries: np.ndarray  # of the type SHARE

    def take(self, rows: np.ndarray) -> Shares:
        return Shares(*_take_lists(self.edges, self.entries, rows))

    def row_of_each_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))

    def matrix(self, labels: int) -> np.ndarray:
        matrix = np.zeros((len(self.edges) - 1, labels), np.float32)
        np.add.at(matrix, (self.row_of_each_entry(), self.entries["label"]), self.entries["share"])
        return matrix


class Batch(Value):
    """Labelled rows. Row i has the label numbers labels[edges[i]:edges[i + 1]]."""

    features: Column | np.ndarray
    edges: np.ndarray
    labels: np.ndarray
    values: np.ndarray | None  # each row's number or probability
    weights: np.ndarray
    hashes: np.ndarray | None = None  # of the texts, in a corpus
    shares: Shares | None = None  # a row's labels are then its likeliest

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> Batch:
        values, hashes = (None if column is None else column[rows] for column in (self.values, self.hashes))
        labels, shares = _take_lists(self.edges, self.labels, rows), self.shares and self.shares.take(rows)
        return Batch(take(self.features, rows), *labels, values, self.weights[rows], hashes, shares)

    def renumbered(self, numbers: np.ndarray) -> Batch:
        """`numbers` has a new one for each label."""
        shares = self.shares and self.shares._replace(entries=self.shares.entries.copy())
        if shares:
            shares.entries["label"] = numbers[shares.entries["label"]]
        return replace(self, labels=numbers.take(self.labels), shares=shares)

    def without_features(self) -> Batch:
        return replace(self, features=np.empty((len(self), 0)))

    def row_of_each_label(self) -> np.ndarray:
        """The row that each entry of `labels` belongs to."""
        sizes = np.diff(self.edges)
        return np.arange(len(self)) if (sizes == 1).all() else np.repeat(np.arange(len(self)), sizes)


class Labelled(NamedTuple):
    """One chunk's rows, whose label numbers stand for the chunk's own `names`."""

    batch: Batch
    names: list[str]
    name_lines: list[int]
    origin: Origin
    bad_rows: BadRows
    numerals: set[str]  # the labels that are numbers, as they are written
    records: np.ndarray  # which of the chunk's records each row is
    is_exact: bool = False  # whether labels that fold alike stay apart
    types: frozenset[str] = frozenset()  # of labels that were Python's values

    def renumbered(self, numbers: np.ndarray) -> Batch:
        """`numbers` has one for each name."""
        return self.batch.renumbered(numbers)


def edges_of(sizes: np.ndarray) -> np.ndarray:
    """Of lists that lie one after another."""
    edges = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=edges[1:])
    return edges


def _take_lists(edges: np.ndarray, values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = edges[:-1][rows]
    sizes = edges[1:][rows] - starts
    return edges_of(sizes), values[ranges(starts, sizes)]


class LabelReader:
    """Turns Records into labelled rows, on any thread. What it makes of a cell depends on no other cell."""

    def __init__(self, targets: Targets, request: Request) -> None:
        self._targets = targets
        self._has_values = targets in (Targets.NUMBER, Targets.PROBABILITY)
        self._skip = request.options.skip_bad_rows
        self._optional = request.labels == "optional"
        self._exact = request.exact_labels
        self._key: Callable[[str], str] = str if self._exact else folded
        self._splits = targets is Targets.SEVERAL_LABELS or request.options.label_separator is not None
        self._has_numbers = bool(request.known_labels) and all(map(NUMBER.fullmatch, request.known_labels))
        entries = request.options.label_map or (request.trained.label_map if request.trained else ())
        self._map = {self._key(self._standard(key)): self._standard(label) for key, label in entries}
        self._ranges = [
            (float(m[1]), float(m[2]), label) for key, label in self._map.items() if (m := _RANGE.fullmatch(key))
        ]
        if not request.options.label_map:  # a later file may hold the model's own labels
            self._map = {self._key(label): label for label in self._map.values() if label} | self._map

    def _standard(self, label: str) -> str:
        return standard_label(label, self._exact)

    def _named(self, label: str, names: tuple[str, ...]) -> str:
        if label == "-1":  # Hugging Face's mark of a row without a label
            return ""
        return self._standard(names[int(label)]) if label.isdecimal() and int(label[:10]) < len(names) else label

    def _mapped(self, label: str) -> str:
        if not self._map:
            return label
        if (key := self._key(label)) in self._map:
            return self._map[key]
        if NUMBER.fullmatch(label):
            for low, high, mapped in self._ranges:
                if low <= float(label) <= high:
                    return mapped
        raise ValueError(f"the label {quoted(label)} is not in the label map, which must list every label")

    def labels_of(self, cell: bytes, layout: Layout, numerals: set[str] | None = None) -> list[str] | None:
        """A cell's labels, or None if the map drops its row. Raises ValueError with the reason for a bad one.

        Numbers are added to `numerals` as they are written.
        """
        is_multi_label = self._targets is Targets.SEVERAL_LABELS
        written = labels_in(cell.decode(), layout, self._splits)
        labels = list(map(self._standard, written or ()))
        if layout.label_names and not self._has_values:
            labels = [self._named(label, layout.label_names) for label in labels]
        elif numerals is not None and not self._map and not self._has_values:
            numerals.update(label.strip().lstrip("+") for label in written or () if NUMBER.fullmatch(label.strip()))
        if not (labels := [label for label in labels if label]):
            if self._optional or (is_multi_label and written == []):
                return []
            raise ValueError("the row has no label" + ("; write [] for none" if is_multi_label else ""))
        if max(map(len, labels)) > _LONGEST_LABEL:
            raise ValueError(
                f"a label has at most {_LONGEST_LABEL:,} characters; see --label-column and --label-separator"
            )
        if not self._map and (errors := FORMULA_ERRORS.intersection(labels)):
            raise ValueError(f"the label is {min(errors)}, a spreadsheet's error")
        labels = list({self._key(label): label for label in map(self._mapped, labels) if label}.values())
        if not labels or self._optional or is_multi_label:
            return labels or None
        if len(labels) > 1:
            raise ValueError("the row has several labels, which needs a model trained with --multi-label")
        if self._has_values and not (NUMBER.fullmatch(labels[0]) and abs(float(labels[0])) < _LARGEST_NUMBER):
            raise ValueError(f"the label {quoted(labels[0])} is not a number")
        if self._targets is Targets.PROBABILITY and not 0 <= float(labels[0]) <= 1:
            raise ValueError(f"the label {quoted(labels[0])} is not a probability from 0 to 1")
        if self._has_numbers and labels[0].casefold() in PLACEHOLDERS:
            raise ValueError(f"the label {quoted(labels[0])} stands among numbers")
        return labels

    def _cell_labels(self, records: Records, numerals: set[str]) -> tuple[list[list[str] | None], np.ndarray]:
        """The labels of each different cell, and which of those cells each record has. Notes the bad ones."""
        cells = Column.of([b""])
        codes = np.zeros(len(records), np.int32)
        if records.label:
            cells, codes = distinct(records.label)
        lists: list[list[str] | None] = []
        reasons: dict[int, str] = {}
        for code, cell in enumerate(cells):
            try:
                lists.append(self.labels_of(cell, records.layout, numerals))
            except ValueError as error:
                lists.append(None)
                reasons[code] = NOT_UTF8 if isinstance(error, UnicodeError) else str(error)
        if reasons:
            for row in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
                records.problems.setdefault(row, reasons[int(codes[row])])
        return lists, codes

    def __call__(self, records: Records) -> Labelled:
        numerals: set[str] = set()
        lists, codes = self._cell_labels(records, numerals)
        weights = weights_of(records)
        bad_rows = records.bad_rows(self._skip)
        has_labels = np.array([labels is not None for labels in lists], bool)[codes]
        rows = np.flatnonzero(has_labels & records.readable() & (weights > 0))  # a weight of 0 deletes the row
        values = None
        if self._has_values:
            cell_values = [float(labels[0]) if labels else 0 for labels in lists]
            values = np.array(cell_values, float)[codes[rows]]
            lists = [[] if self._targets is Targets.NUMBER else ["1" if value >= 0.5 else "0"] for value in cell_values]
        names: dict[str, int] = {}
        numbers = np.array([names.setdefault(name, len(names)) for labels in lists for name in labels or ()], np.uint32)
        edges, labels = _take_lists(np.cumsum([0, *(len(labels or ()) for labels in lists)]), numbers, codes[rows])
        # Only the labels of rows that stay are named, in the order in which those rows bring them.
        first = np.full(len(names), len(labels))
        np.minimum.at(first, labels, np.arange(len(labels)))
        order = np.argsort(first, kind="stable")[: np.count_nonzero(first < len(labels))]
        renumber = np.zeros(len(names), np.uint32)
        renumber[order] = np.arange(len(order))
        features = records.features if len(rows) == len(records) else take(records.features, rows)
        return Labelled(
            Batch(features, edges, renumber[labels], values, weights[rows]),
            np.array(list(names), object)[order].tolist(),
            records.lines[rows[np.searchsorted(edges, first[order], "right") - 1]].tolist(),
            records.origin,
            bad_rows,
            numerals,
            rows,
            self._exact,
            records.label_types,
        )


def weights_of(records: Records) -> np.ndarray:
    """Notes the bad ones."""
    weights = np.ones(len(records), np.float32)
    if records.weight is not None:
        numbers = parse_numbers(records.weight)
        is_usable = (numbers >= 0) & (numbers < _LARGEST_WEIGHT)
        weights[is_usable] = numbers[is_usable]
        for row in np.flatnonzero(~is_usable).tolist():
            records.problems.setdefault(row, "the row's weight is not a number of 0 or more")
    return weights
