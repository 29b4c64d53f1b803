"""Results as text for a terminal, and as the tables that the report shares."""

from typing import Any

from streamlr.options import Recipe
from streamlr.system.terminal import Rows, printable, table

_WIDEST_MATRIX = 12


def _interval(ends: list[float] | None) -> str:
    return f"95% interval {ends[0]:.4f} to {ends[1]:.4f}" if ends else ""


def headline_rows(figures: dict[str, Any]) -> Rows:
    task = figures["task"]
    accuracy = {"classes": "accuracy", "multi-label": "exact match", "rating": "right when rounded"}[task]
    rows: Rows = [
        ("rows", figures["rows"], f"{figures['rows_skipped']:,} more skipped" if figures["rows_skipped"] else "")
    ]
    if task == "rating":
        rows.append(("RMSE", figures["rmse"], f"always guessing the mean gives {figures['baseline_rmse']:.4f}"))
        rows.append(("mean absolute error", figures["mae"], _interval(figures["mae_interval"])))
        rows += [("R squared", figures["r2"], ""), ("correlation", figures["pearson"], "")]
    rows.append((accuracy, figures["accuracy"], _interval(figures["accuracy_interval"])))
    if task == "classes":
        baseline = figures["baseline"]
        rows.append(("error", figures["error"], ""))
        rows.append(
            (
                "baseline accuracy",
                baseline["accuracy"],
                f"always guessing {baseline['label']}; error {baseline['error']:.4f}",
            )
        )
    elif task == "multi-label":
        rows += [("Hamming loss", figures["hamming_loss"], ""), ("top label right", figures["precision_at_1"], "")]
    if task != "rating":
        scope = (
            f"for {figures['labels'][1]}" if task == "classes" and len(figures["labels"]) == 2 else "mean over labels"
        )
        rows.append(("log loss", figures["log_loss"], _interval(figures["log_loss_interval"])))
        rows += [("ROC AUC", figures["roc_auc"], scope), ("average precision", figures["average_precision"], scope)]
        rows.append(("calibration error", figures["calibration"]["error"], "10 bins"))
        if unseen := figures["unseen_labels"]:
            rows.append(
                (
                    "unseen labels",
                    sum(unseen.values()),
                    f"counted as errors; training had no {', '.join(list(unseen)[:8])}",
                )
            )
    return rows


def class_rows(figures: dict[str, Any]) -> Rows:
    names = ("precision", "recall", "f1", "support", "roc_auc", "average_precision")
    rows: Rows = [("label", "precision", "recall", "F1", "support", "ROC AUC", "avg. precision")]
    rows += [(label, *map(entry.get, names)) for label, entry in figures["classes"].items()]
    return rows + [(f"{kind} average", *map(figures[kind].get, names[:3]), "", "", "") for kind in ("macro", "micro")]


def threshold_rows(figures: dict[str, Any]) -> Rows:
    rows: Rows = [
        (
            label,
            wish[3:],
            *(
                (f"{point['threshold']:.6g}", point["precision"], point["recall"])
                if point
                else ("out of reach", None, None)
            ),
        )
        for label, entry in figures["classes"].items()
        for wish, point in entry.items()
        if wish in ("at_precision", "at_recall")
    ]
    return [("label", "for the wanted", "threshold", "precision", "recall"), *rows] if rows else []


def confusion_rows(figures: dict[str, Any]) -> Rows:
    """The whole matrix if it is small, and else its largest mistakes."""
    if figures["task"] != "classes":
        return []
    if len(labels := figures["labels"]) <= _WIDEST_MATRIX:
        return [
            ("true \\ predicted", *labels),
            *((label, *row) for label, row in zip(labels, figures["confusion"], strict=True)),
        ]
    return [("true", "mistaken for", "rows"), *(tuple(entry.values()) for entry in figures["top_confusions"])]


def evaluation(figures: dict[str, Any]) -> str:
    tables = [headline_rows(figures)]
    if figures["task"] != "rating":
        tables += [class_rows(figures), threshold_rows(figures), confusion_rows(figures)]
    return "\n\n".join(table(rows) for rows in tables if rows)


def cross_validation(result: dict[str, Any]) -> str:
    names = [name.removesuffix("_mean") for name in result if name.endswith("_mean")]
    rows: Rows = [
        (name.replace("_", " "), *(result[f"{name}_{kind}"] for kind in ("mean", "sd", "se"))) for name in names
    ]
    repeats = f", {result['repeats']} times" if result["repeats"] > 1 else ""
    return f"{result['folds']} folds of {result['rows']:,} rows{repeats}\n\n" + table(
        [("", "mean", "std. dev.", "std. error"), *rows]
    )


def tuning(result: dict[str, Any]) -> str:
    return (
        f"{len(result['trials'])} trials. On {result['held_out_rows']:,} held-out rows, "
        f"{result['metric'].replace('_', ' ')} was {result['default']:.4f} at the start "
        f"and {result['best']:.4f} at best.\nThis trains the same model:\n{result['command']}"
    )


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


def explanation(result: dict[str, Any], top: int) -> str:
    shown, rest = result["shares"][:top], result["shares"][top:]
    rows: Rows = [("feature", "kind", "share"), *(tuple(entry.values()) for entry in shown)]
    rows += [(f"({len(rest):,} more)", "", sum(entry["share"] for entry in rest))] if rest else []
    rows += [("(bias)", "", result["bias"]), ("score", "", result["score"])]
    if result["label"] is None:
        return table(rows)
    lines = [f"{printable(result['label'])}, with probability {result['probability']:.6f}", "", table(rows)]
    if flip := result["flip"]:
        words = printable(", ".join(flip["remove"]))
        lines += [
            "",
            f"Without these it would be {printable(flip['label'])}: {words}"
            + ("" if flip["fewest"] else " (fewer might do)"),
        ]
    return "\n".join(lines)


def strongest_features(features: dict[str, list[dict[str, Any]]]) -> str:
    return "\n\n".join(
        table([(label, "weight"), *(("  " + e["feature"], e["weight"]) for e in entries)])
        for label, entries in features.items()
    )


def training_summary(facts: dict[str, Any]) -> str:
    training, labels = facts["training"], f"{len(facts['labels']):,} labels, " if facts["labels"] else ""
    vectors = f" and {facts['vectors']['dimension']}-d vectors" if facts["vectors"] else ""
    summary = f"Trained on {training['rows']:,} rows: {labels}{facts['features']:,} n-grams{vectors}"
    summary += f", {len(training['history'])} epochs."
    if facts["columns"]:
        summary += f"\nRead {printable(facts['columns'])}."
    if "accuracy" in training:
        summary += f"\nAccuracy on {training['held_out_rows']:,} held-out rows: {training['accuracy']:.1%}."
    return summary


def description(facts: dict[str, Any]) -> str:
    nested = ("labels", "vectors", "options", "layout", "columns", "training")
    rows: Rows = [(name.replace("_", " "), printable(value)) for name, value in facts.items() if name not in nested]
    if facts["kind"] == "index":
        return table(rows)
    options = Recipe.take(dict(facts["options"])).changed()
    layout = {name: value for name, value in (facts["layout"] | (facts["layout"]["dialect"] or {})).items() if value}
    rows.append(("labels", ", ".join(facts["labels"][:30]) + ", ..." * (len(facts["labels"]) > 30) or None))
    rows.append(("options", ", ".join(f"{name}={value}" for name, value in options.items())))
    rows.append(("layout", ", ".join(f"{name}={value!r}" for name, value in layout.items() if name != "dialect")))
    history = facts["training"]["history"]
    losses = table(
        [[name.replace("_", " ") for name in history[0]], *(list(entry.values()) for entry in history[-30:])]
    )
    return f"{table(rows)}\n\n{training_summary(facts)}\n\n{losses}"
