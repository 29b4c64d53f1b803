"""What train, cv and tune print."""

from typing import Any

from streamlr.system.terminal import Rows, printable, table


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
