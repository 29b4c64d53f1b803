"""Labelling rows by another model's answers."""

from copy import replace
from typing import Any

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr.errors import DataError, OptionError, note
from streamlr.heads import head_type
from streamlr.heads.answers import Answers
from streamlr.model.data import ModelData
from streamlr.model.predictor import Predictor
from streamlr.options import InputOptions, RecipeOptions
from streamlr.reading.labels import SHARE, Batch, Labelled, Shares, Targets, edges_of, weights_of
from streamlr.reading.layout import Layout, OtherColumns
from streamlr.reading.records import Records, Request, take

_LEAST_SHARE = 1e-4  # smaller ones would only fill the disk
_TASKS: dict[Targets, dict[str, Any]] = {
    Targets.ONE_LABEL: {},
    Targets.SEVERAL_LABELS: {"multi_label": True},
    Targets.NUMBER: {"loss": "squared"},
    Targets.PROBABILITY: {"soft_labels": True},
}


def _shares(answers: Answers, is_exclusive: bool) -> Shares:
    is_kept = answers.values >= np.minimum(_LEAST_SHARE, answers.values.max(axis=1, keepdims=True))
    values = answers.values * is_kept
    if is_exclusive:
        values /= np.maximum(values.sum(axis=1, keepdims=True), 1e-30)
    entries = np.empty(np.count_nonzero(is_kept), SHARE)
    entries["label"], entries["share"] = answers.value_labels()[is_kept], values[is_kept]
    return Shares(edges_of(is_kept.sum(axis=1)), entries)


class Teacher:
    """Takes the place of a LabelReader. The student has the teacher's other columns if they are named, or else none."""

    def __init__(self, model: Predictor, reading: InputOptions, columns: OtherColumns) -> None:
        model.data.layout.expect_other_columns(columns)
        self.model, self._reading, self._keeps_columns = model, reading, bool(columns.names)

    def task_options(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those that give the student the teacher's task."""
        head, recipe = self.model.head, self.model.data.recipe
        if (recipe.promises or recipe.threshold) and not given.keys() & {"precision", "recall", "threshold"}:
            note("the teacher's thresholds do not carry over; see --precision, --recall and --threshold")
        roles = {"reject_label": head.reject_label, "positive": recipe.positive}
        return _TASKS[head.targets] | {name: label for name, label in roles.items() if label is not None}

    def expect_student(self, options: RecipeOptions, old: ModelData | None) -> None:
        head = self.model.head
        if head_type(options).targets != head.targets or (old and old.head.targets != head.targets):
            raise OptionError(f"a student has the task of its --teacher: {head.task}")
        if old and old.layout.other_columns != self._of_cells(self.model.data.layout).other_columns:
            raise OptionError("the --init model's columns must be the --teacher's, and be named again")

    def request(self, request: Request) -> Request:
        """For the rows without labels. The options about labels are for --valid."""
        reading = replace(self._reading, label_column=(), label_from=None, label_map=())
        own = self.model.request(reading, labels="ignored")
        return replace(own, weight_column=request.weight_column, spans=request.spans)

    def layout(self, read: Layout) -> Layout:
        """The student reads files as the teacher does, unless the text column was named."""
        layout = self.model.data.layout
        if self._reading.text_column:
            layout = replace(read, label_columns=layout.label_columns if layout.header == read.header else ())
        return self._of_cells(layout)

    def _of_cells(self, layout: Layout) -> Layout:
        return layout if self._keeps_columns else replace(layout, other_columns=OtherColumns())

    def __call__(self, records: Records) -> Labelled:
        head, weights = self.model.head, weights_of(records)
        bad_rows = records.bad_rows(self._reading.skip_bad_rows)
        rows = np.flatnonzero(records.readable() & (weights > 0))
        features = take(records.features, rows)
        try:
            answers = self.model.answers(features)
        except DataError as error:
            raise DataError(f"{records.origin.name}: {error}") from None
        if isinstance(features, Column) and not self._keeps_columns:
            features, records.layout = records.layout.texts_in(features), self._of_cells(records.layout)
        edges, labels = np.arange(len(rows) + 1), answers.best
        if head.targets in (Targets.SEVERAL_LABELS, Targets.NUMBER):
            is_given = head.chosen(answers)
            edges, labels = edges_of(is_given.sum(axis=1)), answers.value_labels()[np.nonzero(is_given)]
        batch = Batch(features, edges, labels.astype(np.uint32), None, weights[rows])
        if head.targets in (Targets.NUMBER, Targets.PROBABILITY):
            batch = replace(batch, values=answers.values[:, -1].astype(float))
        else:
            batch = replace(batch, shares=_shares(answers, head.targets is Targets.ONE_LABEL))
        return Labelled(batch, list(head.labels), [0] * len(head.labels), records.origin, bad_rows, set(), rows, True)
