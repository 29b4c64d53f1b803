"""From label cells to targets: label maps, and rows that have no usable label."""

import re
from dataclasses import dataclass, field

import numpy as np

from streamlr._kernels.base.columns import Column, distinct
from streamlr._kernels.reading.numbers import parse_numbers
from streamlr.errors import quoted
from streamlr.reading.layout import Layout
from streamlr.reading.records import NOT_UTF8, BadRows, Origin, Records, Request, take
from streamlr.reading.spelling import NUMBER, PLACEHOLDERS, folded, labels_in, standard_label

_LONGEST_LABEL = 1000
_RANGE = re.compile(r"(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)", re.ASCII)


@dataclass
class Batch:
    """Labelled rows. Row i has targets[edges[i]:edges[i + 1]]: label numbers, or the bits of a float32 rating."""

    features: Column | np.ndarray
    edges: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    names: list[str] = field(default_factory=list)  # what the label numbers stand for, until a LabelSet takes over
    name_lines: list[int] = field(default_factory=list)
    origin: Origin = Origin("")  # noqa: RUF009
    bad_rows: BadRows = BadRows()  # noqa: RUF009
    numerals: set[str] = field(default_factory=set)  # the labels that are numbers, as they are written

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> "Batch":
        edges, targets = _take_lists(self.edges, self.targets, rows)
        return Batch(take(self.features, rows), edges, targets, self.weights[rows])

    def target_rows(self) -> np.ndarray:
        """The row that each target belongs to."""
        sizes = np.diff(self.edges)
        return np.arange(len(self)) if (sizes == 1).all() else np.repeat(np.arange(len(self)), sizes)


def _take_lists(edges: np.ndarray, values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.diff(edges)
    if (sizes == 1).all():
        return np.arange(len(rows) + 1), values[rows]
    new_edges = np.append(0, np.cumsum(sizes[rows]))
    return new_edges, values[np.repeat(edges[rows] - new_edges[:-1], sizes[rows]) + np.arange(new_edges[-1])]


class LabelReader:
    """Turns Records into a Batch, on any thread. What it makes of a cell depends on no other cell."""

    def __init__(self, task: str, request: Request) -> None:
        self._task, self._skip, self._optional = task, request.options.skip_bad_rows, request.labels == "optional"
        self._exact = request.exact_labels
        self._has_numbers = bool(request.known_labels) and all(map(NUMBER.fullmatch, request.known_labels))
        entries = request.options.label_map or (request.trained.label_map if request.trained else ())
        self._map = {folded(self._standard(key)): self._standard(label) for key, label in entries}
        self._ranges = [
            (float(m[1]), float(m[2]), label) for key, label in self._map.items() if (m := _RANGE.fullmatch(key))
        ]
        if not request.options.label_map:  # a later file may hold the model's own labels
            self._map = {folded(label): label for label in self._map.values() if label} | self._map

    def _standard(self, label: str) -> str:
        return standard_label(label, self._exact)

    def _named(self, label: str, names: tuple[str, ...]) -> str:
        if label == "-1":  # Hugging Face's mark of a row without a label
            return ""
        return self._standard(names[int(label)]) if label.isdecimal() and int(label[:10]) < len(names) else label

    def _mapped(self, label: str) -> str:
        if not self._map:
            return label
        if (key := folded(label)) in self._map:
            return self._map[key]
        if NUMBER.fullmatch(label):
            for low, high, mapped in self._ranges:
                if low <= float(label) <= high:
                    return mapped
        raise ValueError(f"the label {quoted(label)} is not in the label map")

    def labels_of(self, cell: bytes, layout: Layout, numerals: set[str] | None = None) -> list[str] | None:
        """A cell's labels, or None if the map drops its row. Raises ValueError with the reason for a bad one.

        Numbers are added to `numerals` as they are written.
        """
        is_multi_label = self._task == "multi-label"
        written = labels_in(cell.decode(), layout, is_multi_label)
        labels = list(map(self._standard, written or ()))
        if layout.label_names and self._task != "rating":
            labels = [self._named(label, layout.label_names) for label in labels]
        elif numerals is not None and not self._map and self._task != "rating":
            numerals.update(label.strip().lstrip("+") for label in written or () if NUMBER.fullmatch(label.strip()))
        if not (labels := [label for label in labels if label]):
            if self._optional or (is_multi_label and written == []):
                return []
            raise ValueError("the row has no label" + ("; write [] for none" if is_multi_label else ""))
        if max(map(len, labels)) > _LONGEST_LABEL:
            raise ValueError(f"a label has at most {_LONGEST_LABEL:,} characters; is --label-column right?")
        labels = list({folded(label): label for label in map(self._mapped, labels) if label}.values())
        if not labels or self._optional or is_multi_label:
            return labels or None
        if len(labels) > 1:
            raise ValueError("the row has several labels, which needs a model trained with --multi-label")
        if self._task == "rating" and not (NUMBER.fullmatch(labels[0]) and abs(float(labels[0])) < 1e18):
            raise ValueError(f"the label {quoted(labels[0])} is not a number")
        if self._has_numbers and labels[0].casefold() in PLACEHOLDERS:
            raise ValueError(f"the label {quoted(labels[0])} stands among numbers")
        return labels

    def __call__(self, records: Records) -> Batch:
        cells, codes = Column.of([b""]), np.zeros(len(records), np.int32)
        if records.label:
            cells, codes = distinct(records.label)
        lists: list[list[str] | None] = []
        reasons: dict[int, str] = {}
        numerals: set[str] = set()
        for code, cell in enumerate(cells):
            try:
                lists.append(self.labels_of(cell, records.layout, numerals))
            except ValueError as error:
                lists.append(None)
                reasons[code] = NOT_UTF8 if isinstance(error, UnicodeError) else str(error)
        if reasons:
            for row in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
                records.problems.setdefault(row, reasons[codes[row]])

        weights = np.ones(len(records), np.float32)
        if records.weight is not None:
            numbers = parse_numbers(records.weight)
            usable = (numbers >= 0) & (numbers < 1e30)
            weights[usable] = numbers[usable]
            for row in np.flatnonzero(~usable).tolist():
                records.problems.setdefault(row, "the row's weight is not a number of 0 or more")
        bad_rows = records.bad_rows(self._skip)
        rows = np.flatnonzero(np.array([labels is not None for labels in lists], bool)[codes] & records.readable())

        names: dict[str, int] = {}
        flat = [label for labels in lists for label in labels or ()]
        if self._task == "rating":
            values = np.array(list(map(float, flat)), np.float32).view(np.uint32)
        else:
            values = np.array([names.setdefault(label, len(names)) for label in flat], np.uint32)
        edges, targets = _take_lists(np.cumsum([0, *(len(labels or ()) for labels in lists)]), values, codes[rows])
        batch = Batch(
            records.features if len(rows) == len(records) else take(records.features, rows),
            edges,
            targets,
            weights[rows],
            [],
            [],
            records.origin,
            bad_rows,
            numerals,
        )
        if names:
            # Only labels of rows that stay, in the order in which those rows bring them.
            first = np.full(len(names), len(targets))
            np.minimum.at(first, targets, np.arange(len(targets)))
            order = np.argsort(first, kind="stable")[: np.count_nonzero(first < len(targets))]
            renumber = np.zeros(len(names), np.uint32)
            renumber[order] = np.arange(len(order))
            batch.targets, batch.names = renumber[targets], np.array(list(names), object)[order].tolist()
            batch.name_lines = records.lines[rows[np.searchsorted(edges, first[order], "right") - 1]].tolist()
        return batch
