"""What train prints, and the results of cv, tune and audit."""

from collections.abc import Callable
from typing import Any

from streamlr.display.results import Element, Grid, Result, Verbatim
from streamlr.heads.labels import Labels
from streamlr.model.predictor import Predictor
from streamlr.system.terminal import printable, shortened

_SHOWN_SUSPECTS = 20


def _held_out_lines(facts: dict[str, Any]) -> list[str]:
    training, labels, lines = facts["training"], facts["labels"], []
    if labels and {"accuracy", "held_out_rows"} <= training.keys():
        totals = training.get("label_weights", training["label_rows"])
        most, commonest = max(zip(totals, labels, strict=True))
        rows = training["held_out_rows"]
        title = (
            f"Cross-validated accuracy on {rows:,} different texts"
            if "folds" in training
            else f"Accuracy on {rows:,} held-out rows"
        )
        lines.append(
            f"{title}: {training['accuracy']:.1%}; always guessing {commonest} gives {most / sum(totals):.1%}."
        )
    if "agreement" in training:
        rows, agreement = training["held_out_rows"], training["agreement"]
        lines.append(f"On {rows:,} held-out texts, its likeliest label is the teacher's for {agreement:.1%}.")
    thresholds = facts["thresholds"] or {}
    if positive := training.get("positive"):
        label = labels[positive["label"]]
        threshold = f" at the threshold {thresholds[label]:.3g}," if label in thresholds else ""
        lines.append(
            f"For {label}: average precision {positive['average_precision']:.2f};{threshold} "
            f"precision {positive['precision']:.2f} and recall {positive['recall']:.2f}."
        )
    elif thresholds:
        caveat = " A row that gets no label counts as wrong." if "accuracy" in training else ""
        values = set(thresholds.values())
        stored = (
            f"the threshold {min(values):.3g}" if len(values) == 1 else f"thresholds for {len(thresholds):,} labels"
        )
        lines.append(f"Stored {stored}.{caveat}")
    return lines


def training_summary(facts: dict[str, Any]) -> str:
    training = facts["training"]
    labels = f"{len(facts['labels']):,} labels" if facts["labels"] else "a rating"
    labels += " in a tree" if facts["scorer"] == "tree" else ""
    vectors = f" and {facts['vectors']['dimension']}-d vectors" if facts["vectors"] else ""
    vectors += f" and the encoder {facts['encoder']}" if facts["encoder"] else ""
    parts = f"{labels}, {facts['features']:,} n-grams{vectors}, {len(training['history'])} epochs"
    lines = [f"Trained on {training['rows']:,} rows: {parts}."]
    if facts["columns"] and "agreement" not in training:
        lines.append(f"Read {facts['columns']}.")
    return "\n".join(map(printable, lines + _held_out_lines(facts)))


class CrossValidationResult(Result):
    """Its data frame has a row for each fold."""

    def records(self) -> list[dict[str, Any]]:
        return self["results"]

    def elements(self) -> list[Element]:
        names = [name.removesuffix("_mean") for name in self if name.endswith("_mean")]
        rows = ((name.replace("_", " "), *(self[f"{name}_{kind}"] for kind in ("mean", "sd", "se"))) for name in names)
        title = f"{self['folds']} folds of {self['rows']:,} rows"
        if self["repeats"] > 1:
            title += f", {self['repeats']} times"
        title += "" if self["positive"] is None else f"; average precision is for {self['positive']}"
        return [title, Grid([("", "mean", "std. dev.", "std. error"), *rows])]


class TuningResult(Result):
    """`model` is the best one, trained on all rows. The data frame has a row for each trial."""

    def __init__(self, facts: dict[str, Any], model: Predictor) -> None:
        super().__init__(facts)
        self.model = model

    def records(self) -> list[dict[str, Any]]:
        return [{self["metric"]: trial[self["metric"]]} | trial["options"] for trial in self["trials"]]

    def elements(self) -> list[Element]:
        return [
            f"{len(self['trials'])} trials. On {self['held_out_rows']:,} held-out rows, "
            f"{self['metric'].replace('_', ' ')} was {self['default']:.4f} at the start "
            f"and {self['best']:.4f} at best. This trains the same model:",
            Verbatim(printable(self["command"])),
        ]


class AuditResult(Result):
    """Its data frame has a row for each suspect."""

    def __init__(self, facts: dict[str, Any], labels: Labels, like_source: Callable[[Any], Any] | None = None) -> None:
        super().__init__(facts)
        self._labels, self._like_source = labels, like_source

    def to_frame(self) -> Any:
        """For a pandas frame, it has that frame's index, and its types."""
        frame = super().to_frame().reindex(columns=self["columns"])
        if not self._labels:
            frame = frame.astype({"label": float, "suggested": float})
        elif self._labels.type_name != "str":
            values = dict(zip(self._labels, self._labels.values, strict=False))
            for name in ("label", "suggested"):
                frame[name] = [values.get(label, label) for label in frame[name]]
        return self._like_source(frame) if self._like_source else frame

    def records(self) -> list[dict[str, Any]]:
        return self["suspects"]

    def elements(self) -> list[Element]:
        if not (suspects := self["suspects"]):
            return [f"None of the {self['rows']:,} rows seems mislabelled."]
        rows = (
            [shortened(cell, 70) if isinstance(cell, str) else cell for cell in row.values()]
            for row in suspects[:_SHOWN_SUSPECTS]
        )
        title = f"Of {self['rows']:,} rows, {len(suspects):,} are listed; the likeliest to be mislabelled come first."
        return [title, Grid([list(suspects[0]), *rows])]
