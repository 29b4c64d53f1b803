"""What evaluate and compare print. The report shares the tables."""

from typing import Any

from streamlr.system.terminal import Rows, table

_WIDEST_MATRIX = 12


def _interval(ends: list[float] | None) -> str:
    return f"95% interval {ends[0]:.4f} to {ends[1]:.4f}" if ends else ""


def _label_rows(metrics: dict[str, Any]) -> Rows:
    scope = f"for {metrics['positive']}" if metrics["positive"] is not None else "mean over labels"
    rows: Rows = [
        ("log loss", metrics["log_loss"], _interval(metrics["log_loss_interval"])),
        ("ROC AUC", metrics["roc_auc"], scope),
        ("average precision", metrics["average_precision"], scope),
        ("calibration error", metrics["calibration"]["error"], "10 bins"),
    ]
    if unseen := metrics["unseen_labels"]:
        remark = f"counted as errors; training had no {', '.join(list(unseen)[:8])}"
        rows.append(("unseen labels", sum(unseen.values()), remark))
    return rows


def headline_rows(metrics: dict[str, Any]) -> Rows:
    """Whichever metrics the model's head gave."""
    skipped, accuracy = metrics["rows_skipped"], (metrics["accuracy"], _interval(metrics["accuracy_interval"]))
    rows: Rows = [("rows", metrics["rows"], f"{skipped:,} more skipped" if skipped else "")]
    if "rmse" in metrics:
        rows.append(("RMSE", metrics["rmse"], f"always guessing the mean gives {metrics['baseline_rmse']:.4f}"))
        rows.append(("mean absolute error", metrics["mae"], _interval(metrics["mae_interval"])))
        rows += [("R squared", metrics["r2"], ""), ("correlation", metrics["pearson"], "")]
        rows.append(("right when rounded", *accuracy))
    if baseline := metrics.get("baseline"):
        remark = f"always guessing {baseline['label']}; error {baseline['error']:.4f}"
        rows += [("accuracy", *accuracy), ("error", metrics["error"], "")]
        rows.append(("baseline accuracy", baseline["accuracy"], remark))
    if expected := metrics.get("expected_value"):
        rows.append(("RMSE", expected["rmse"], "of the expected value"))
    if "hamming_loss" in metrics:
        rows += [("exact match", *accuracy), ("Hamming loss", metrics["hamming_loss"], "")]
        rows.append(("top label right", metrics["precision_at_1"], ""))
    return rows + _label_rows(metrics) if "classes" in metrics else rows


def class_rows(metrics: dict[str, Any]) -> Rows:
    names = ("precision", "recall", "f1", "support", "roc_auc", "average_precision")
    rows: Rows = [("label", "precision", "recall", "F1", "support", "ROC AUC", "avg. precision")]
    rows += [(label, *map(entry.get, names)) for label, entry in metrics["classes"].items()]
    return rows + [(f"{kind} average", *map(metrics[kind].get, names[:3]), "", "", "") for kind in ("macro", "micro")]


def threshold_rows(metrics: dict[str, Any]) -> Rows:
    rows: Rows = [
        (
            label,
            wanted[3:],
            *(
                (f"{point['threshold']:.6g}", point["precision"], point["recall"])
                if point
                else ("out of reach", None, None)
            ),
        )
        for label, entry in metrics["classes"].items()
        for wanted, point in entry.items()
        if wanted in ("at_precision", "at_recall")
    ]
    return [("label", "for the wanted", "threshold", "precision", "recall"), *rows] if rows else []


def confusion_rows(metrics: dict[str, Any]) -> Rows:
    """The whole matrix if it is small, and else its largest mistakes."""
    if "top_confusions" not in metrics:
        return []
    if len(labels := metrics["labels"]) <= _WIDEST_MATRIX:
        return [
            ("true \\ predicted", *labels),
            *((label, *row) for label, row in zip(labels, metrics["confusion"], strict=True)),
        ]
    return [("true", "mistaken for", "rows"), *(tuple(entry.values()) for entry in metrics["top_confusions"])]


def evaluation(metrics: dict[str, Any]) -> str:
    tables = [headline_rows(metrics)]
    if "classes" in metrics:
        tables += [class_rows(metrics), threshold_rows(metrics), confusion_rows(metrics)]
    return "\n\n".join(table(rows) for rows in tables if rows)


def comparison(result: dict[str, Any]) -> str:
    blocks = [
        table(
            [
                ("model", "accuracy", ""),
                *((m["model"], m["accuracy"], _interval(m["accuracy_interval"])) for m in result["models"]),
            ]
        )
    ]
    for pair in result["pairs"]:
        tests = (("McNemar", "mcnemar_p"), ("paired bootstrap", "bootstrap_p"), ("permutation", "permutation_p"))
        rows: Rows = [(name, f"{pair[key]:.3g}", f"{pair[key + '_adjusted']:.3g}") for name, key in tests]
        blocks.append(
            f"{pair['verdict']}\n"
            f"Only the first is right on {pair['only_first_right']:,} of {result['rows']:,} rows, "
            f"and only the second on {pair['only_second_right']:,}.\n"
            f"Difference {pair['accuracy_difference']:+.4f}, {_interval(pair['difference_interval'])}.\n"
            + table([("test", "p", "corrected p"), *rows])
        )
    return "\n\n".join(blocks)
