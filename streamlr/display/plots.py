"""Pictures. Importing this needs matplotlib; nothing here touches its global state or needs a screen."""

import base64
import io
import os
import warnings
from typing import Any, BinaryIO

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from streamlr.errors import OptionError
from streamlr.system.terminal import printable

_MOST_NAMED_CURVES, _MOST_CURVES, _MOST_NAMED_CLASSES = 10, 100, 160


def _literal(text: str) -> str:
    """Users' text as it is: not mathematics, and not too long for an axis."""
    text = printable(text)
    return (text if len(text) <= 48 else text[:47] + "\u2026").replace("$", r"\$")


def _axes(title: str, x: str, y: str, size: tuple[float, float] = (6.0, 4.8)) -> Any:
    axes = Figure(figsize=size, layout="constrained").add_subplot(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _legend(axes: Any, named: list[tuple[Any, str]]) -> Figure:
    # Given explicitly, or a label that starts with an underscore would be left out.
    lines = [line for line, _ in named]
    names = [name for _, name in named]
    columns = 1 if max(map(len, names), default=0) > 32 else 2
    axes.figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False, fontsize="small")
    axes.grid(alpha=0.25)
    return axes.figure


def loss_curves(runs: dict[str, list[dict[str, float]]]) -> Figure:
    axes, named = _axes("Loss by epoch", "epoch", "mean loss"), []
    for number, (run, history) in enumerate(runs.items()):
        for side, (key, name) in enumerate((("train_loss", "training"), ("valid_loss", "validation"))):
            if key in history[0]:
                style = {"color": f"C{number if len(runs) > 1 else side}", "linestyle": "--" if side else "-"}
                points = [entry["epoch"] for entry in history], [entry[key] for entry in history]
                line = axes.plot(*points, marker="o" if len(history) < 40 else "", markersize=3, **style)[0]
                named.append((line, f"{_literal(run)}, {name}" if len(runs) > 1 else name))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=0)
    return _legend(axes, named)


def precision_recall(metrics: dict[str, Any], curves: dict[str, Any]) -> Figure:
    axes = _axes("Precision and recall", "recall", "precision")
    named = []
    classes = {label: entry for label, entry in metrics["classes"].items() if curves.get(label)}
    ranked = sorted(classes, key=lambda label: classes[label]["average_precision"])
    is_crowded = len(classes) > _MOST_NAMED_CURVES
    for label in ranked[:_MOST_CURVES][::-1] if is_crowded else classes:
        _, precision, recall = np.array(curves[label]).T
        is_named = not is_crowded or label in ranked[:5]
        style = {} if is_named else {"color": "0.75", "linewidth": 0.6}
        line = axes.step(np.append(0, recall), np.append(precision[0], precision), **style)[0]
        if is_named:
            named.append((line, f"{_literal(label)} ({classes[label]['average_precision']:.3f})"))
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
    if is_crowded:
        axes.set_title("Precision and recall, the five weakest labels named")
    return _legend(axes, named)


def reliability(metrics: dict[str, Any]) -> Figure:
    axes = _axes("Reliability", "probability given", "share that was right")
    bins = metrics["calibration"]["bins"]
    confidence, accuracy, rows = (
        np.array([entry[key] for entry in bins]) for key in ("confidence", "accuracy", "rows")
    )
    ideal = axes.plot([0, 1], [0, 1], color="0.6", linestyle="--")[0]
    line = axes.plot(confidence, accuracy)[0]
    axes.scatter(confidence, accuracy, s=12 + 250 * rows / rows.sum(), zorder=3, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _legend(axes, [(line, "this model; a larger dot has more rows"), (ideal, "perfect calibration")])


def confusion(metrics: dict[str, Any]) -> Figure:
    counts = np.array(metrics["confusion"])
    labels = list(map(_literal, metrics["labels"]))
    size = (6.0, 4.4) if len(labels) <= 6 else (min(5.5 + len(labels) / 9, 22),) * 2
    axes = _axes("Confusion, as a share of each true label", "predicted", "true", size)
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    image = axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ticks = np.array([0, 0.01, 0.1, 0.25, 0.5, 1])  # a square-root scale lets rare mistakes show
    axes.figure.colorbar(image, shrink=0.6).set_ticks(np.sqrt(ticks), labels=[f"{tick:.0%}" for tick in ticks])
    if len(labels) <= _MOST_NAMED_CLASSES:
        font = 10 if len(labels) <= 12 else 7
        axes.set_xticks(range(len(labels)), labels, rotation=90 if sum(map(len, labels)) > 30 else 0, fontsize=font)
        axes.set_yticks(range(len(labels)), labels, fontsize=font)
    if len(labels) <= 12:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    return axes.figure


def predicted_against_true(points: np.ndarray) -> Figure:
    axes = _axes("Predicted against true", "true", "predicted")
    true, predicted = points.T
    levels = np.unique(true)
    # Without it, the points of a level would hide each other.
    spread = np.diff(levels).min() * 0.3 if 1 < len(levels) <= 30 else 0
    shown = true + spread * np.random.default_rng(0).uniform(-1, 1, len(true))
    dots = axes.scatter(shown, predicted, s=6, alpha=min(1, 0.15 + 100 / len(true)), linewidths=0, rasterized=True)
    ideal = axes.plot(levels[[0, -1]], levels[[0, -1]], color="0.4", linestyle="--")[0]
    return _legend(axes, [(dots, f"{len(true):,} rows"), (ideal, "a perfect model")])


def evaluation_plots(
    metrics: dict[str, Any], curves: dict[str, Any], points: np.ndarray, history: list[dict[str, float]]
) -> dict[str, Figure]:
    plots = {}
    if any(curves.values()):
        plots["precision_recall"] = precision_recall(metrics, curves)
    if "classes" in metrics:
        plots["reliability"] = reliability(metrics)
    if len(points):
        plots["predicted_against_true"] = predicted_against_true(points)
    if history:
        plots["loss"] = loss_curves({"": history})
    if "top_confusions" in metrics and metrics["confusion"]:
        plots["confusion"] = confusion(metrics)
    return plots


def html_images(figures: dict[str, Figure]) -> str:
    def image(name: str, figure: Figure) -> str:
        save(figure, file := io.BytesIO(), "plot.svg")
        source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
        kind = "wide" if figure.get_figwidth() > 7 else "narrow"
        return f'<img class="{kind}" alt="{name.replace("_", " ")} plot" src="{source}">'

    return '<div class="plots">' + "\n".join(image(*pair) for pair in figures.items()) + "</div>"


def save(figure: Figure, file: BinaryIO, path: str) -> None:
    kind = os.path.splitext(path)[1][1:].lower() or "png"
    if kind not in ("png", "svg", "pdf"):
        raise OptionError(f"{path}: a plot is a .png, .svg or .pdf file")
    # In SVG the viewer draws the text, in scripts that matplotlib's font lacks too.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "streamlr"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None)
