"""The answers that `predict` writes, as cells and as lines."""

from typing import Any

import numpy as np

from streamlr._kernels.base.columns import Column, join
from streamlr._kernels.reading.numbers import format_rows
from streamlr.commands import OutputOptions
from streamlr.errors import OptionError
from streamlr.heads.answers import Answers
from streamlr.heads.base import Head
from streamlr.options import flag
from streamlr.reading.labels import edges_of
from streamlr.reading.records import Cells, Records, replaced
from streamlr.scoring.cells import escaped, escaped_names, joined_groups, valid
from streamlr.scoring.naming import named_after

_OF_LABELS = {"top_k", "all_probabilities", "probability_of", "least_sure"}


def _decimals(values: np.ndarray) -> Column:
    return format_rows(np.ascontiguousarray(values).reshape(-1, 1), Column.of([b""]))


class Renderer:
    """`head` has the thresholds that are to be used. `fields` has each cell's name and its type in JSON.

    For Parquet it writes JSON too, with all probabilities as a list.
    """

    def __init__(self, head: Head, options: OutputOptions, format: str, separator: str | None = None) -> None:
        self._head = head
        self._options = options
        self._is_for_parquet = format == "parquet"
        self.format = format = "jsonl" if format in ("json", "parquet") else format
        labels = list(head.labels)
        if not labels and (others := _OF_LABELS & set(options.changed())):
            raise OptionError(
                f"a {head.task} model has no labels or probabilities, so {flag(min(others))} does not apply"
            )
        if options.expected_value:
            head.class_numbers()
        self._gives_lists = bool(labels) and not head.is_exclusive
        self._named = None if options.probability_of is None else head.labels.number_of(options.probability_of)
        self._ranks = head.rank_count(options.top_k or 1)
        self._nothing = b"null" if format == "jsonl" else b""
        self._separator = (separator or ("\t" if format == "tsv" else ",")).encode()
        self._label_cells = Column.of([*escaped_names(labels, format), self._nothing])
        self._list_members = self._label_cells if format == "jsonl" else valid(Cells(Column.of(labels))).column
        may_give_none = not np.isnan(head.thresholds.values).any() or head.reject_label in head.labels
        self._suggests = bool(options.top_k) and head.is_exclusive and may_give_none
        self.fields = self._fields()
        self.names = [named_after(name, options.answer_name) for name in self.fields]

    def _fields(self) -> dict[str, type]:
        options, fields = self._options, dict[str, type]()
        if options.expected_value or not self._head.labels:
            fields["prediction"] = float
        elif self._gives_lists:
            fields = {"labels": list[str]} | (
                {"probabilities": list[float]} if self._named is None else {"probability": float}
            )
        else:
            for suffix in ("", *(f"_{rank}" for rank in range(2, self._ranks + 1))):
                fields |= {f"label{suffix}": str, f"probability{suffix}": float}
        if self._suggests:
            fields["suggested"] = str
        if options.all_probabilities and self.format == "jsonl":
            fields["all_probabilities"] = list[float] if self._is_for_parquet else dict
        elif options.all_probabilities:
            fields |= {f"p({label})": float for label in self._head.labels}
        return fields

    def header(self, names: list[str]) -> bytes:
        return self._separator.join(escaped_names(names, self.format))

    def _lists(self, answers: Answers) -> list[Column]:
        options = self._options
        columns = answers.ranking(self._ranks if options.top_k else None)
        is_given = np.take_along_axis(self._head.chosen(answers), columns, 1)
        if options.top_k and options.threshold is None:
            is_given[:] = True
        labels, chances = (
            np.take_along_axis(some, columns, 1)[is_given] for some in (answers.value_labels(), answers.values)
        )
        edges = edges_of(is_given.sum(axis=1))
        lists = [joined_groups(items, edges, b",") for items in (self._list_members.take(labels), _decimals(chances))]
        return [
            join([b"[", items, b"]"]) if self.format == "jsonl" else escaped(Cells(items), self.format)
            for items in lists
        ]

    def _pairs(self, answers: Answers) -> list[Column]:
        """The label that is given comes first. Where none is, its probability is the likeliest label's."""
        head, first = self._head, None
        if head.may_refuse:
            chosen = head.chosen(answers)
            is_given = chosen.any(axis=1)
            first = np.where(is_given, chosen.argmax(axis=1), answers.ranking(1)[:, 0])
        labels, chances = answers.top(self._ranks, first)
        cells = [
            cell
            for rank in range(self._ranks)
            for cell in (self._label_cells.take(labels[:, rank]), _decimals(chances[:, rank]))
        ]
        suggested = [cells[0]] if self._suggests else []
        if self._named is not None and isinstance(self._options.threshold, float):
            is_given = answers.probability_of(self._named) >= self._options.threshold
            cells[0] = self._label_cells.take(np.where(is_given, self._named, len(head.labels)))
        elif first is not None:
            cells[0] = self._label_cells.take(np.where(is_given, labels[:, 0], len(head.labels)))
        return cells + suggested

    def _all_probabilities(self, answers: Answers) -> Column:
        probabilities = answers.probabilities()
        count = len(self._head.labels)
        if self.format != "jsonl":
            return format_rows(probabilities, Column.of([b""] + [self._separator] * (count - 1)))
        if self._is_for_parquet:
            return join([format_rows(probabilities, Column.of([b"["] + [b","] * (count - 1))), b"]"])
        keys = [(b"," if number else b"{") + self._label_cells[number] + b":" for number in range(count)]
        return join([format_rows(probabilities, Column.of(keys)), b"}"])

    def cells(self, records: Records, answers: Answers) -> list[Column]:
        """Those of a record that could not be read are blank."""
        if self._options.expected_value:
            cells = [_decimals(answers.expected(self._head.class_numbers()))]
        elif not self._head.labels:
            cells = [_decimals(answers.values)]
        else:
            cells = self._lists(answers) if self._gives_lists else self._pairs(answers)
        if self._named is not None:
            cells[1] = _decimals(answers.probability_of(self._named))
        blanks = [self._nothing] * len(cells)
        if self._options.all_probabilities:
            cells.append(self._all_probabilities(answers))
            blanks.append(self._nothing or self._separator * (len(self._head.labels) - 1))
        if not records.problems:
            return cells
        rows = np.array(list(records.problems))
        return [
            replaced(column, rows, Column.of([blank] * len(rows))) for column, blank in zip(cells, blanks, strict=True)
        ]

    def parts(self, names: list[str], cells: list[Column]) -> list[Any]:
        """For `join`: each cell after a separator, and in JSON after its key too."""
        if self.format != "jsonl":
            return [part for column in cells for part in (self._separator, column)]
        keys = escaped_names(names, self.format)
        return [part for key, column in zip(keys, cells, strict=True) for part in (b"," + key + b":", column)]

    def lines(self, names: list[str], kept: list[Cells], cells: list[Column]) -> Column:
        first, *parts = self.parts(names, [*(escaped(column, self.format) for column in kept), *cells])
        return join([b"{" + first[1:], *parts, b"}\n"] if self.format == "jsonl" else [*parts, b"\n"])
