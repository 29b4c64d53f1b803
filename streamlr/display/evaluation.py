"""The results of evaluate and compare. The report shares the tables."""

from importlib.util import find_spec
from typing import Any

from streamlr.display.results import Block, Result, Table, Verbatim, as_html
from streamlr.evaluation.evaluate import Evaluation
from streamlr.heads.metrics import TOP_COUNTS
from streamlr.system.terminal import Rows

_WIDEST_MATRIX, _MOST_LABELS, _WORST, _COMMONEST = 8, 30, 15, 10
_CLASS_METRICS = {"precision": "precision", "recall": "recall", "f1": "F1", "support": "support"}
_RANKED_METRICS = {"roc_auc": "ROC AUC", "average_precision": "avg. prec."}


def _interval(ends: list[float] | None) -> str:
    return f"95% interval {ends[0]:.4f} to {ends[1]:.4f}" if ends else ""


def _label_rows(metrics: dict[str, Any]) -> Rows:
    positive = metrics["positive"]
    scope = "mean over labels" if positive is None else f"for {positive}"
    rows: Rows = [
        ("log loss", metrics["log_loss"], _interval(metrics["log_loss_interval"])),
        ("ROC AUC", metrics["roc_auc"], scope),
        ("average precision", metrics["average_precision"], scope),
        ("calibration error", metrics["calibration"]["error"], "of the top label"),
    ]
    if positive is not None:
        threshold = (metrics["thresholds"] or {}).get(positive)
        scope += "" if threshold is None else f", at {threshold:.4g}"
        rows += [(name, metrics["classes"][positive][name], scope) for name in ("precision", "recall")]
    if unanswered := metrics.get("unanswered"):
        rows.append(("below the thresholds", unanswered, "counted as errors"))
    if unseen := metrics["unseen_labels"]:
        remark = f"counted as errors; training had no {', '.join(list(unseen)[:3])}" + ", ..." * (len(unseen) > 3)
        rows.append(("unseen labels", sum(unseen.values()), remark))
    return [row for row in rows if row[1] is not None]


def headline_rows(metrics: dict[str, Any]) -> Rows:
    """Whichever metrics the model's head gave."""
    skipped, accuracy = metrics["rows_skipped"], (metrics["accuracy"], _interval(metrics["accuracy_interval"]))
    rows: Rows = [("rows", metrics["rows"], f"{skipped:,} more skipped" if skipped else "")]
    if "rmse" in metrics:
        rows.append(("RMSE", metrics["rmse"], f"always guessing the mean gives {metrics['baseline_rmse']:.4f}"))
        rows.append(("mean absolute error", metrics["mae"], _interval(metrics["mae_interval"])))
        rows += [("R squared", metrics["r2"], ""), ("correlation", metrics["pearson"], "")]
        return [*rows, ("right when rounded", *accuracy)]
    if baseline := metrics.get("baseline"):
        rows += [("accuracy", *accuracy), ("error", metrics["error"], "")]
        rows.append(("baseline accuracy", baseline["accuracy"], f"always guessing {baseline['label']}"))
    else:
        rows += [("exact match", *accuracy), ("Hamming loss", metrics["hamming_loss"], "")]
    if expected := metrics.get("expected_value"):
        rows.append(("RMSE", expected["rmse"], "of the expected value"))
    if len(metrics["labels"]) > TOP_COUNTS[-1] or not baseline:
        rows += [
            (f"precision at {k}", metrics[f"precision_at_{k}"], f"recall {metrics[f'recall_at_{k}']:.4f}")
            for k in TOP_COUNTS
        ]
    return rows + _label_rows(metrics)


def label_blocks(metrics: dict[str, Any], most: int = _MOST_LABELS) -> list[Block]:
    """The worst labels first. Of more than `most`, only those and the commonest."""
    classes, blocks = metrics["classes"], list[Block]()
    columns = _CLASS_METRICS | ({} if metrics["limits"] else _RANKED_METRICS)
    labels = sorted(
        metrics["labels"],
        key=lambda label: (not classes[label]["support"], classes[label]["f1"], -classes[label]["support"]),
    )

    def rows(heading: str, labels: list[str]) -> Rows:
        return [(heading, *columns.values()), *((label, *map(classes[label].get, columns)) for label in labels)]

    last = rows("label", labels) if len(labels) <= most else []
    if not last:
        blocks.append(Table(rows(f"worst of {len(labels):,} labels", labels[:_WORST])))
        last = rows(
            "commonest others", sorted(labels[_WORST:], key=lambda label: -classes[label]["support"])[:_COMMONEST]
        )
    last += [(f"{kind} average", *map(metrics[kind].get, ("precision", "recall", "f1"))) for kind in ("macro", "micro")]
    found = [
        (
            label,
            name[3:],
            *(
                (f"{point['threshold']:.6g}", point["precision"], point["recall"])
                if point
                else ("out of reach", None, None)
            ),
        )
        for label in labels
        for name, point in classes[label].items()
        if name in ("at_precision", "at_recall")
    ]
    heading = "label", "for the wanted", "threshold", "precision", "recall"
    return [*blocks, Table(last), *([Table([heading, *found])] if found else [])]


def coverage_table(metrics: dict[str, Any]) -> Table:
    rows = [
        (f"{entry['threshold']:.2f}", entry["rows"], entry["share"], entry["accuracy"])
        for entry, following in zip(metrics["coverage"], [*metrics["coverage"][1:], {"rows": 0}], strict=True)
        if entry["rows"] > following["rows"]
    ]
    return Table([("threshold", "rows handled", "share", "accuracy"), *rows])


def confusion_blocks(metrics: dict[str, Any]) -> list[Block]:
    """The whole matrix if it is small, and else its largest mistakes."""
    if "top_confusions" not in metrics:
        return []
    if len(labels := metrics["labels"]) <= _WIDEST_MATRIX:
        rows = ((label, *row) for label, row in zip(labels, metrics["confusion"], strict=True))
        return [Table([("true \\ predicted", *labels), *rows])]
    mistakes = [tuple(entry.values()) for entry in metrics["top_confusions"][:10]]
    return [Table([("true", "mistaken for", "rows"), *mistakes])] if mistakes else []


class EvaluationResult(Result):
    """Its data frame has a row for each label."""

    def __init__(self, evaluation: Evaluation, history: list[dict[str, float]]) -> None:
        super().__init__(evaluation.metrics)
        self._curves = {label: entry.pop("curve", None) for label, entry in self.get("classes", {}).items()}
        self.mistakes, self._points, self._history = evaluation.mistakes, evaluation.points, history

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Table(headline_rows(self), has_heading=False)]
        if "classes" not in self:
            return blocks
        blocks += [*label_blocks(self), *confusion_blocks(self), coverage_table(self)]
        return [*blocks, self["limits"]] if self["limits"] else blocks

    def records(self) -> list[dict[str, Any]]:
        if "classes" not in self:
            return super().records()
        names = _CLASS_METRICS | _RANKED_METRICS
        return [
            {"label": label} | {name: entry.get(name) for name in names} for label, entry in self["classes"].items()
        ]

    def plots(self) -> dict[str, Any]:
        """matplotlib's figures, by name."""
        from streamlr.display.plots import evaluation_plots

        return evaluation_plots(self, self._curves, self._points, self._history)

    def _repr_html_(self) -> str:
        if not find_spec("matplotlib"):
            return super()._repr_html_()
        from streamlr.display.plots import html_images

        return as_html([*self.blocks(), Verbatim("", html_images(self.plots()))])


class ComparisonResult(Result):
    """Its data frame has a row for each pair of models."""

    def records(self) -> list[dict[str, Any]]:
        return self["pairs"]

    def blocks(self) -> list[Block]:
        is_accuracy, models = self["metric"] == "accuracy", self["models"]
        heading = self["metric"].replace("-", " ")
        if self["positive"] is not None and self["metric"] in ("average-precision", "roc-auc"):
            heading += f" for {self['positive']}"
        rows = ((one["model"], one["value"], _interval(one["accuracy_interval"]) * is_accuracy) for one in models)
        blocks: list[Block] = [Table([("model", heading, ""), *rows])]
        tests = {"McNemar": "mcnemar_p"} if is_accuracy else {}
        tests |= {"paired bootstrap": "bootstrap_p", "permutation": "permutation_p"}
        for pair in self["pairs"]:
            text = f"{pair['verdict']} Difference {pair['difference']:+.4f}, {_interval(pair['difference_interval'])}."
            if is_accuracy:
                text += f" Only the first is right on {pair['only_first_right']:,} of {self['rows']:,} rows,"
                text += f" and only the second on {pair['only_second_right']:,}."
            p_values = ((name, f"{pair[key]:.3g}", f"{pair[key + '_adjusted']:.3g}") for name, key in tests.items())
            blocks += [text, Table([("test", "p", "corrected p"), *p_values])]
        return blocks
