"""Which columns of a table hold the text and the label."""

from collections.abc import Sequence
from typing import NamedTuple

from streamlr.errors import quoted
from streamlr.reading.advice import Choice, UnclearError
from streamlr.reading.layout import Layout
from streamlr.reading.names import LABEL_NAMES, TEXT_NAMES, USUAL_LABEL_NAMES, matches, simplified
from streamlr.reading.records import Request
from streamlr.reading.samples import Table, mean_words, repeat_themselves
from streamlr.reading.spelling import label_key, list_members

_MOST_CHOICES, _MOST_RANKED_COLUMNS = 3, 100


class Doubt(NamedTuple):
    """Why no label column was chosen. It stops only the commands that need one."""

    cause: str
    candidates: Sequence[int] = ()
    is_absence: bool = False


def holds_labels(cells: list[str], request: Request) -> bool:
    """Whether most cells are labels that the model has."""
    known = {label_key(label) for label in request.known_labels}
    if request.trained:
        known |= {label_key(key) for key, _ in request.trained.label_map}
    separator = (request.trained and request.trained.label_separator) or ","

    def is_known(cell: str) -> bool:
        return label_key(cell) in known or all(label_key(member) in known for member in cell.split(separator))

    return 2 * sum(len(cell) < 200 and is_known(cell) for cell in cells) > len(cells)


def _rivals_as_text(rival: list[str], chosen: list[str]) -> bool:
    """Whether another column is about as much like sentences as the chosen one: ["lovely soup"] beside ["1"]."""
    words = mean_words(rival[:50])
    if words < 2:
        return False
    if not repeat_themselves(rival):
        return words >= 0.6 * mean_words(chosen[:50])
    return words >= 2 * mean_words(chosen[:50]) and (words >= 3 or len(set(rival)) >= len(set(chosen)))


class ColumnChoice:
    """Options decide first, then the model's layout where the table fits it, then the usual names or places."""

    def __init__(self, name: str, table: Table, request: Request) -> None:
        self._name = name
        self._table = table
        self._request = request
        self._names = list(table.names)
        options = request.options
        self.text: list[int] = []
        self.labels: list[int] = []
        self.doubt: Doubt | None = None
        self.weight = self._given([request.weight_column] if request.weight_column else [], "--weight-column")
        self.kept = self._given(request.keep, "--keep")
        if request.keeps_all:
            self.kept = [column for column, name in enumerate(self._names) if name not in table.nested]
        try:
            self.labels = self._given(options.label_column, "--label-column")
        except UnclearError as error:
            self.doubt = Doubt(error.cause)
        self.text = self._given(options.text_column, "--text-column")
        self._wants_label = not (options.label_column or options.label_from)
        if request.trained:
            self._follow(request.trained)
        if table.header:
            self._choose_by_name()
        else:
            self._choose_by_place()
        if not self.doubt and (both := set(self.text) & set(self.labels)):
            self.doubt = Doubt(f"{name}: column {quoted(self._names[min(both)])} cannot be both the text and the label")

    def named(self, columns: Sequence[int]) -> tuple[str, ...]:
        return tuple(self._names[column] for column in columns)

    def _given(self, names: Sequence[str], option: str) -> list[int]:
        found = [matches(name, self._names) for name in names]
        for name, columns in zip(names, found, strict=True):
            if len(columns) != 1:
                found_ones = "several columns" if columns else "no column"
                cause = f"{self._name} has {found_ones} named {quoted(name)} for {option}"
                raise (
                    self._unclear(cause, columns) if option == "--text-column" else UnclearError(cause, [], self._table)
                )
        return [columns[0] for columns in found]

    def _free(self) -> list[int]:
        taken = {*self.text, *self.labels, *self.weight}
        return [column for column in range(len(self._names)) if column not in taken]

    def _follow(self, trained: Layout) -> None:
        """A name is remembered for any table that has it, and a number only for one of the same shape."""
        if trained.header != self._table.header:
            return
        if not trained.header and trained.width not in (0, len(self._names)):
            return
        text, labels = (
            [matches(name, self._names) for name in names] for names in (trained.text_columns, trained.label_columns)
        )
        if not self.text and any(text) and not set(self.labels) & {columns[0] for columns in text if columns}:
            self.text = self._given(trained.text_columns, "--text-column")
        if (
            self._wants_label
            and labels
            and all(len(columns) == 1 and columns[0] not in self.text for columns in labels)
        ):
            self.labels = [columns[0] for columns in labels]
            self._wants_label = False

    def _usual(self, ranks: tuple[set[str], ...]) -> list[int]:
        free = [column for column in self._free() if self._names[column] not in self._table.nested]
        simple = {column: simplified(self._names[column].partition(" #")[0]) for column in free}
        found = next(filter(None, ([column for column in free if simple[column] in rank] for rank in ranks)), [])
        if ranks is LABEL_NAMES and not any(simple[column].startswith("label") for column in found):
            found += [column for column in free if simple[column] == "target" and column not in found]
        return found

    def _unclear_name(self, what: str, found: list[int]) -> str:
        if found:
            return f"{self._name}: {' and '.join(map(quoted, self.named(found)))} could each be the {what}"
        return f"{self._name}: no column has a usual name for the {what}"

    def _choose_by_name(self) -> None:
        if not self.text:
            parents = {name.rpartition(".")[0] for name in self._table.nested}
            found = [column for column in self._usual(TEXT_NAMES) if self._names[column] not in parents]
            if len(self._names) == 1 and self._request.options.header:
                found = [0]
            if len(found) != 1:
                raise self._unclear(self._unclear_name("text", found), found)
            self.text = found
        if self._wants_label:
            found = self._usual(LABEL_NAMES)
            if len(found) == 1:
                self.labels = found
            else:
                self.doubt = Doubt(self._unclear_name("label", found), found, is_absence=not found)

    def _choose_by_place(self) -> None:
        no_header = f"{self._name} has {len(self._names)} columns and no header"
        if not self.text:
            free = self._free()
            if not free or len(free) > 2 or (len(free) == 2 and self.labels):
                raise self._unclear(no_header)
            self.text = free[-1:]
        if self._wants_label:
            free = self._free()
            if len(free) == 1:
                self.labels = free
            elif free:
                self.doubt = Doubt(f"{no_header}, and any of {len(free)} could be the label")
            else:
                self.doubt = Doubt(f"{self._name} has no column left for the labels", is_absence=True)
        if not (self._request.options.text_column or self._request.options.label_column):
            self._check_places()

    def _check_places(self) -> None:
        """A place says little, so the cells must bear it out."""
        cells = self._table.cells
        if self.labels and holds_labels(cells(self.labels[0]), self._request):
            return
        chosen = cells(self.text[-1])
        trained_alike = self._request.trained is not None and self._request.trained.width == len(self._names) > 2
        for column in range(min(len(self._names), _MOST_RANKED_COLUMNS)):
            if column in self.text or not _rivals_as_text(cells(column), chosen):
                continue
            if len(self._names) == 2 and holds_labels(chosen, self._request):
                self.text, self.labels = [column], self.text
                return
            if not (trained_alike and mean_words(chosen) >= 2):
                cause = (
                    f"{self._name} has no header, and the text could be column {column + 1}, not {self.text[-1] + 1}"
                )
                candidates, self.text, self.labels = [column, self.text[-1]], [], []
                raise self._unclear(cause, candidates if mean_words(chosen) >= 1.5 else candidates[:1])

    def _reference(self, column: int) -> str:
        """How to name it in an option."""
        name = self._names[column]
        return name if name.isprintable() and not name.startswith(("-", "#")) else str(column + 1)

    def _likely_texts(self) -> list[int]:
        parents = {name.rpartition(".")[0] for name in self._table.nested}
        columns = [
            column
            for column in self._free()[:_MOST_RANKED_COLUMNS]
            if self._names[column] not in parents and simplified(self._names[column]) not in USUAL_LABEL_NAMES
        ]
        return sorted(columns, key=lambda column: -mean_words(self._table.cells(column)))[:1]

    def _likely_labels(self, text: Sequence[int]) -> list[int]:
        """Those with usual names first, then those with few and short values."""
        ranks = {}
        for column in self._free()[:_MOST_RANKED_COLUMNS]:
            cells, name = self._table.cells(column), self._names[column]
            if (
                column not in text
                and any(cells)
                and not any(other.startswith(name + ".") for other in self._table.nested)
            ):
                is_usual = simplified(name.rpartition(".")[2]) in USUAL_LABEL_NAMES
                is_unfit = not is_usual and ("" in cells or len(set(cells)) in (1, len(cells)))
                ranks[column] = is_unfit, not is_usual, len(set(cells)), sum(map(len, cells))
        ranked = sorted(ranks, key=lambda column: ranks[column])
        return [column for column in ranked if not ranks[column][0]][:_MOST_CHOICES] or ranked[:1]

    def _choices(self, texts: Sequence[Sequence[int]], labels: Sequence[int]) -> list[Choice]:
        choices: list[Choice] = []
        for text in texts:
            choice = {"text_column": tuple(map(self._reference, text))}
            found = labels or self._likely_labels(text)
            if self._request.labels == "ignored" or self._request.options.label_from:
                choices.append(choice)
            elif self.labels and not self.doubt:
                choices.append(choice | {"label_column": tuple(map(self._reference, self.labels))})
            else:
                choices += [choice | {"label_column": (self._reference(label),)} for label in found] or [choice]
        return choices

    def _unclear(self, cause: str, texts: Sequence[int] = ()) -> UnclearError:
        return UnclearError(cause, self._choices([[text] for text in texts or self._likely_texts()], []), self._table)

    def label_error(self) -> UnclearError:
        assert self.doubt is not None
        self.labels = []
        choices = [choice for choice in self._choices([self.text], self.doubt.candidates) if "label_column" in choice]
        marks = [c for c in self._free()[:_MOST_RANKED_COLUMNS] if {"1"} <= set(self._table.cells(c)) <= {"0", "1"}]
        if len(marks) > 1 and self._table.header and self.doubt.is_absence:
            parents = {self._names[column].rpartition(".")[0] for column in marks}
            is_one_object = len(parents) == 1 and parents <= set(self._names)
            choices.insert(0, {"label_column": tuple(parents if is_one_object else map(self._reference, marks))})
        return UnclearError(self.doubt.cause, choices, self._table)


def marks_in(cells: list[str]) -> int:
    """The length of the lists, if all cells are lists of 0 and 1 of one length, such as [1, 0, 1]; or else 0."""
    lengths = set()
    for cell in filter(None, cells):
        marks = list_members(cell)
        if marks is None or not {label_key(mark) for mark in set(marks)} <= {"0", "1", "true", "false"}:
            return 0
        lengths.add(len(marks))
    return lengths.pop() if len(lengths) == 1 and min(lengths) > 1 else 0
