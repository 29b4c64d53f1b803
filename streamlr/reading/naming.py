"""Choosing the text and label columns from their names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamlr.errors import DataError, quoted
from streamlr.reading.records import Request

# A name of the second rank is used only where there is none of the first.
_TEXT_NAMES = (
    {"text", "review", "reviewtext", "reviewbody", "reviewcontent"},
    {"body", "comment", "commenttext", "content", "document", "message", "sentence", "tweet", "tweettext"},
)
_LABEL_NAMES = (
    {"label", "labels", "sentiment", "stars", "rating", "overall", "starrating"},
    {"category", "class", "intent", "polarity", "score", "tags", "target", "topic"},
)


class Selection(NamedTuple):
    """Column numbers, from 0."""

    text: tuple[int, ...]
    label: int | None = None
    weight: int | None = None
    keep: tuple[int, ...] = ()

    @property
    def used(self) -> list[int]:
        return sorted({index for index in (*self.text, *self.keep, self.label, self.weight) if index is not None})


def _simplified(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def names_a_column(cell: str, request: Request) -> bool:
    """Whether this is a usual column name, or one that the user gave."""
    given = [*request.keep, request.weight_column]
    for options in (request.options, request.remembered):
        given += [*options.text_column, options.label_column]
    known = {_simplified(name) for name in given if name and not name.isdecimal()}.union(*_TEXT_NAMES, *_LABEL_NAMES)
    return bool(re.fullmatch(r"[\s\"]*\w[\w /.()-]*[\s\"]*", cell)) and _simplified(cell) in known


def _matches(name: str, names: Sequence[str]) -> list[int]:
    if exact := [index for index, other in enumerate(names) if other == name]:
        return exact
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return [int(name) - 1]
    return [index for index, other in enumerate(names) if _simplified(other) == (_simplified(name) or None)]


def select_columns(source: str, names: Sequence[str], request: Request) -> Selection:
    listing = ", ".join(quoted(name) for name in names[:40])

    def given(name: str, option: str) -> int:
        if len(found := _matches(name, names)) != 1:
            many = "several columns" if found else "no column"
            raise DataError(f"{source} has {many} named {quoted(name)} for {option}; its columns are {listing}")
        return found[0]

    def usual(ranks: tuple[set[str], ...], taken: Sequence[int | None]) -> list[int]:
        fits = ([i for i, name in enumerate(names) if _simplified(name) in rank and i not in taken] for rank in ranks)
        return next(filter(None, fits), [])

    def unclear(what: str, found: list[int]) -> DataError:
        cause = f"{' and '.join(quoted(names[i]) for i in found)} could each be" if found else "no column is named like"
        return DataError(
            f"{source}: {cause} the {what}. Its columns are {listing}; choose with --text-column and --label-column"
        )

    options, remembered = request.options, request.remembered
    text_names = options.text_column
    if not text_names and any(_matches(name, names) for name in remembered.text_column):
        text_names = remembered.text_column
    label_name = options.label_column
    if not label_name and remembered.label_column and _matches(remembered.label_column, names):
        label_name = remembered.label_column

    label = given(label_name, "--label-column") if label_name and request.labels != "ignored" else None
    weight = given(request.weight_column, "--weight-column") if request.weight_column else None
    text = [given(name, "--text-column") for name in text_names] or usual(_TEXT_NAMES, [label])
    if not text_names and len(text) != 1:
        raise unclear("text", text)
    if label is None and request.labels != "ignored":
        found = usual(_LABEL_NAMES, [*text, weight])
        if len(found) > 1 or (not found and request.labels == "needed"):
            raise unclear("label", found)
        label = found[0] if found else None
    return Selection(tuple(text), label, weight, tuple(given(name, "--keep") for name in request.keep))
