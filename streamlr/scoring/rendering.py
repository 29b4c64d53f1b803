"""The lines that `predict` writes."""

from typing import Any

import numpy as np

from streamlr._kernels.base.columns import Column, join
from streamlr._kernels.reading.numbers import format_rows
from streamlr.errors import OptionError, quoted
from streamlr.heads.base import Answers, Head
from streamlr.heads.multi_label import LABEL_THRESHOLD
from streamlr.options import Options, flag, names, option
from streamlr.reading.records import Cells, Records, replaced
from streamlr.reading.spelling import find_label
from streamlr.scoring.cells import escaped, escaped_names, joined_groups
from streamlr.scoring.filtering import packed_records

OUTPUT_FORMATS = ("tsv", "csv", "jsonl")


class OutputOptions(Options):
    output_format: str | None = option(None, OUTPUT_FORMATS, "Default: from the output's extension, else tsv.")
    keep: tuple[str, ...] = option((), names, "Carry this column through, such as an id. Repeat for more.", "NAME")
    top_k: int | None = option(None, int, "Give the K likeliest labels.", "K", (1, 10_000))
    all_probabilities: bool = option(False, bool, "Add every label's probability.")
    probability_of: str | None = option(None, str, "Give this label's probability, not the winner's.", "LABEL")
    expected_value: bool = option(False, bool, "Where the classes are numbers, give their probability-weighted mean.")
    threshold: float | None = option(None, float, "Give no label whose probability is below this.", "P", (0, 1))
    filter: str | None = option(None, str, "Pass on the input records where LABEL reaches the threshold.", "LABEL")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.filter is not None and (others := set(self.changed()) - {"filter", "threshold"}):
            raise OptionError(f"--filter passes records on unchanged, so it cannot go with {flag(min(others))}")
        if self.expected_value and (others := set(self.changed()) & {"top_k", "probability_of", "threshold"}):
            raise OptionError(f"--expected-value gives a number, so it cannot go with {flag(min(others))}")
        if self.probability_of is not None and self.top_k:
            raise OptionError("give --top-k or --probability-of, not both")


def _decimals(values: np.ndarray) -> Column:
    return format_rows(np.ascontiguousarray(values).reshape(-1, 1), Column.of([b""]))


class Renderer:
    def __init__(self, head: Head, options: OutputOptions, format: str) -> None:
        self._head, self._options, self._format, self._labels = head, options, format, list(head.labels)
        if options.expected_value:
            head.expect_numbers()
        self._gives_lists = bool(head.labels) and not head.is_exclusive
        if not head.labels and (others := set(options.changed()) - {"output_format", "keep"}):
            raise OptionError(
                f"a {head.task} model has no labels or probabilities, so {flag(min(others))} does not apply"
            )
        named = options.filter if options.filter is not None else options.probability_of
        self._named = None if named is None else find_label(self._labels, named)
        if named is not None and self._named is None:
            raise OptionError(
                f"the model has no label {quoted(named)}; it has {', '.join(map(quoted, self._labels[:20]))}"
            )
        needs_threshold = options.filter is not None or (self._gives_lists and not options.top_k)
        self._threshold = LABEL_THRESHOLD if options.threshold is None and needs_threshold else options.threshold or 0
        self._ranks = head.rank_count(options.top_k or 1)
        self._nothing = b"null" if format == "jsonl" else b""
        self._separator = b"\t" if format == "tsv" else b","
        self._label_cells = Column.of([*escaped_names(self._labels, format), self._nothing])
        self._plain_labels = Column.of(self._labels)

        fields = ["label", "probability"] if head.labels and not options.expected_value else ["prediction"]
        if self._gives_lists:
            fields = ["labels", "probabilities" if self._named is None else "probability"]
        elif head.is_exclusive:
            fields += [f"{name}_{rank}" for rank in range(2, self._ranks + 1) for name in fields]
        if options.all_probabilities:
            fields += ["all_probabilities"] if format == "jsonl" else [f"p({label})" for label in self._labels]
        self._names = list(
            escaped_names([f"input_{name}" if name in fields else name for name in options.keep] + fields, format)
        )

    @property
    def header(self) -> bytes:
        has_header = self._format == "csv" or (self._format == "tsv" and self._options.all_probabilities)
        return self._separator.join(self._names) + b"\n" if has_header and self._options.filter is None else b""

    def passing(self, records: Records, answers: Answers) -> Any:
        """The records that pass the filter, as bytes or as an Arrow table."""
        assert self._named is not None
        passes = (self._head.probability_of(answers, self._named) >= self._threshold) & records.readable()
        return packed_records(records.raw, passes, records.layout)

    def _answers(self, answers: Answers) -> list[Column]:
        ranked, chances = answers.top(self._ranks if self._options.top_k or not self._gives_lists else None)
        reached = chances >= self._threshold
        if self._gives_lists:
            edges, is_json = np.append(0, np.cumsum(reached.sum(axis=1))), self._format == "jsonl"
            labels = (self._label_cells if is_json else self._plain_labels).take(ranked[reached])
            lists = [joined_groups(items, edges, b",") for items in (labels, _decimals(chances[reached]))]
            cells = [join([b"[", items, b"]"]) if is_json else escaped(Cells(items), self._format) for items in lists]
        else:
            numbers, cells = np.where(reached, ranked, len(self._labels)), []
            for rank in range(self._ranks):
                cells += [self._label_cells.take(numbers[:, rank]), _decimals(chances[:, rank])]
        if self._named is not None:
            cells[1] = _decimals(self._head.probability_of(answers, self._named))
        return cells

    def _all_probabilities(self, probabilities: np.ndarray) -> Column:
        if self._format != "jsonl":
            return format_rows(probabilities, Column.of([b""] + [self._separator] * (len(self._labels) - 1)))
        keys = [(b"," if number else b"{") + self._label_cells[number] + b":" for number in range(len(self._labels))]
        return join([format_rows(probabilities, Column.of(keys)), b"}"])

    def lines(self, records: Records, answers: Answers) -> bytes:
        if self._options.expected_value:
            cells = [_decimals(self._head.expected_values(answers))]
        else:
            cells = [_decimals(answers.values)] if answers.best is None else self._answers(answers)
        blanks = [self._nothing] * len(cells)
        if self._options.all_probabilities:
            cells.append(self._all_probabilities(self._head.probabilities(answers)))
            blanks.append(self._nothing or self._separator * (len(self._labels) - 1))
        kept = [escaped(column, self._format) for column in records.kept]
        if records.problems:
            rows = np.array(list(records.problems))
            cells = [
                replaced(column, rows, Column.of([blank] * len(rows)))
                for column, blank in zip(cells, blanks, strict=True)
            ]
        parts: list[Any] = []
        for number, column in enumerate(kept + cells):
            if self._format == "jsonl":
                parts.append((b"," if number else b"{") + self._names[number] + b":")
            elif number:
                parts.append(self._separator)
            parts.append(column)
        return join([*parts, b"}\n" if self._format == "jsonl" else b"\n"]).data
