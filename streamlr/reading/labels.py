"""From label cells to targets: one spelling for each label, label maps, and rows that have no usable label."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamlr._kernels.columns import Column, distinct
from streamlr._kernels.numbers import parse_numbers
from streamlr.errors import DataError, note, quoted
from streamlr.options import MAX_LABELS
from streamlr.reading.records import BadRows, Origin, Records, Request, take

WRONG_COLUMN_HINT = "If the column is the wrong one, see --label-column; to predict a number, --loss squared"
_LONGEST_LABEL = 1000
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:\.0*)?", re.ASCII)
_FRACTION = re.compile(r"\+?(-?\d+\.\d*?[1-9])0{2,}", re.ASCII)  # "1.10" may be a code; "1.500000" is not
_RANGE = re.compile(r"(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)", re.ASCII)
PLACEHOLDERS = {"none", "null", "nan", "n/a", "na", "#n/a", "<na>", "\\n", "?", "-", "inf", "infinity"}
PLACEHOLDERS |= {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}


def standard_label(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip().strip("\ufeff\u200b"))
    if _NUMBER.fullmatch(plain := unicodedata.normalize("NFKC", text)):
        text = f"{float(plain):.15g}" if re.search("[eE][-+]", plain) else plain  # "1e5" may be a code
    number = _WHOLE_NUMBER.fullmatch(text) or _FRACTION.fullmatch(text)
    return number[1] if number else text


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    return sorted(labels, key=lambda label: (float(label) if _NUMBER.fullmatch(label) else math.inf, label.casefold()))


def find_label(labels: Sequence[str], wanted: str) -> int | None:
    key = standard_label(wanted).casefold()
    return next((number for number, label in enumerate(labels) if label.casefold() == key), None)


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


def _placeholders_among_numbers(labels: dict[int, str], has_numbers: bool) -> list[int]:
    """A label such as None is a missing rating where the others are numbers, and a class elsewhere."""
    suspects = [code for code, label in labels.items() if label.casefold() in PLACEHOLDERS]
    others = [label for code, label in labels.items() if code not in suspects]
    return suspects if suspects and (has_numbers or (others and all(map(_NUMBER.fullmatch, others)))) else []


class LabelReader:
    """Turns Records into a Batch, on any thread."""

    def __init__(self, task: str, request: Request) -> None:
        self._task, self._skip, self._optional = task, request.options.skip_bad_rows, request.labels == "optional"
        self._has_numbers = bool(request.known_labels) and all(map(_NUMBER.fullmatch, request.known_labels))
        entries = request.options.label_map or request.remembered.label_map
        self._map = {standard_label(key).casefold(): standard_label(label) for key, label in entries}
        self._ranges = [
            (float(m[1]), float(m[2]), label) for key, label in self._map.items() if (m := _RANGE.fullmatch(key))
        ]
        if not request.options.label_map:  # a later file may hold the model's own labels
            self._map = {label.casefold(): label for label in self._map.values() if label} | self._map

    def _split(self, cell: str) -> list[str]:
        if cell.startswith("__label__"):
            return cell.replace("__label__", " ").split()
        if cell[:1] + cell[-1:] == "[]" and (self._task == "multi-label" or cell[1] in "\"'"):
            try:
                return [str(label) for label in json.loads(cell, parse_float=str)]
            except (RecursionError, ValueError):  # as Python prints a list
                return [part.strip().strip("'") for part in cell[1:-1].split(",")]
        return cell.split(",") if self._task == "multi-label" else [cell]

    def _mapped(self, label: str) -> str:
        if not self._map:
            return label
        if (key := label.casefold()) in self._map:
            return self._map[key]
        for low, high, mapped in self._ranges if _NUMBER.fullmatch(label) else ():
            if low <= float(label) <= high:
                return mapped
        raise ValueError(f"the label {quoted(label)} is not in the label map")

    def _labels(self, raw: bytes) -> list[str] | None:
        """A cell's labels, or None if the map drops its row. Raises ValueError with the reason for a bad one."""
        cell = raw.decode().strip()
        labels = [label for label in map(standard_label, self._split(cell)) if label]
        if not labels:
            if self._optional or (self._task == "multi-label" and cell == "[]"):
                return []
            raise ValueError("the row has no label" + ("; write [] for none" if self._task == "multi-label" else ""))
        if max(map(len, labels)) > _LONGEST_LABEL:
            raise ValueError(f"a label has at most {_LONGEST_LABEL:,} characters; is --label-column right?")
        labels = list({label.casefold(): label for label in map(self._mapped, labels) if label}.values())
        if len(labels) > 1 and self._task != "multi-label" and not self._optional:
            raise ValueError("the row has several labels, which needs a model trained with --multi-label")
        if labels and self._task == "rating" and not (_NUMBER.fullmatch(labels[0]) and abs(float(labels[0])) < 1e18):
            raise ValueError(f"the label {quoted(labels[0])} is not a number")
        return labels or None

    def __call__(self, records: Records) -> Batch:
        cells, codes = (
            distinct(records.label) if records.label else (Column.of([b""]), np.zeros(len(records), np.int32))
        )
        lists: list[list[str] | None] = []
        reasons: dict[int, str] = {}
        for code, cell in enumerate(cells):
            try:
                lists.append(self._labels(cell))
            except ValueError as error:
                lists.append(None)
                reasons[code] = str(error)
        if self._task == "classes" and not self._optional:
            firsts = {code: labels[0] for code, labels in enumerate(lists) if labels}
            for code in _placeholders_among_numbers(firsts, self._has_numbers):
                lists[code], reasons[code] = None, f"the label {quoted(cells[code].decode())} stands among numbers"
        for row in np.flatnonzero(np.isin(codes, list(reasons))).tolist() if reasons else ():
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


class LabelSet:
    """Numbers labels in the order in which they are met. Spellings that differ only in case are one label."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.names = list(known)
        self.places: list[tuple[Origin, int]] = [(Origin(""), 0)] * len(self.names)
        self._numbers = {name.casefold(): number for number, name in enumerate(self.names)}
        self._merged: dict[str, str] = {}

    def number(self, name: str, origin: Origin, line: int) -> int:
        number = self._numbers.setdefault(name.casefold(), len(self.names))
        if number == MAX_LABELS:
            raise DataError(
                f"{origin.place(line)}: there are more than {MAX_LABELS:,} distinct labels, the limit. "
                + WRONG_COLUMN_HINT
            )
        if number == len(self.names):
            self.names.append(name)
            self.places.append((origin, line))
        elif name != self.names[number]:
            self._merged[name] = self.names[number]
        return number

    def renumber(self, batch: Batch) -> None:
        if batch.names:
            met = zip(batch.names, batch.name_lines, strict=True)
            numbers = [self.number(name, batch.origin, line) for name, line in met]
            batch.targets = np.array(numbers, np.uint32)[batch.targets]

    def absorb(self, other: "LabelSet") -> list[int]:
        """The numbers here of another set's labels."""
        self._merged |= other._merged
        return [self.number(name, *place) for name, place in zip(other.names, other.places, strict=True)]

    @staticmethod
    def unique(names: Iterable[str]) -> list[str]:
        return list({name.casefold(): name for name in names}.values())

    def expect_no_placeholder(self) -> None:
        """Catches one that filled a chunk by itself, where no numbers stood beside it."""
        for number in _placeholders_among_numbers(dict(enumerate(self.names)), False):
            origin, line = self.places[number]
            if origin.name:
                raise DataError(f"{origin.place(line)}: the label {quoted(self.names[number])} stands among numbers")

    def report(self) -> None:
        if self._merged:
            pairs = ", ".join(f"{quoted(other)} with {quoted(name)}" for other, name in list(self._merged.items())[:10])
            note(f"merged labels that differ only in letter case: {pairs}")
