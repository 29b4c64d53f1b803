"""The figures for each kind of model. Each chunk gives sums, which add up to the sums of the whole."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamlr._kernels.evaluation.tallies import tally_classes, tally_confidence
from streamlr.evaluation.statistics import mean_interval, wilson_interval
from streamlr.model.model import LABEL_THRESHOLD

CALIBRATION_BINS = 10
_LARGEST_MATRIX = 1000
_SMALLEST_PROBABILITY = float(np.finfo(float).eps)


@dataclass
class Sums:
    arrays: dict[str, Any] = field(default_factory=dict)
    confusions: Counter[tuple[int, int]] = field(default_factory=Counter)  # (true, predicted); see class_sums
    unseen: Counter[str] = field(default_factory=Counter)  # labels that the model does not have

    def add(self, other: "Sums") -> None:
        self.arrays = {name: self.arrays.get(name, 0) + array for name, array in other.arrays.items()}
        self.confusions.update(other.confusions)
        self.unseen.update(other.unseen)


def _loss_sums(losses: np.ndarray) -> np.ndarray:
    return np.array([losses.sum(), np.square(losses).sum(), len(losses)])


def _calibration_sums(confidence: np.ndarray, came_true: np.ndarray) -> np.ndarray:
    return tally_confidence(confidence.ravel(), came_true.ravel().view(np.uint8), CALIBRATION_BINS)


def class_sums(probabilities: np.ndarray, best: np.ndarray, truth: np.ndarray) -> Sums:
    """A true label that the model lacks has the number len(labels)."""
    (rows, labels), right = probabilities.shape, best.view(np.uint32) == truth
    wrong = np.flatnonzero(~right)
    counts, confidence, likelihoods = tally_classes(probabilities, best, truth)
    losses = -np.log(np.maximum(likelihoods, _SMALLEST_PROBABILITY))
    cells, sizes = np.unique(truth[wrong] * np.int64(labels) + best[wrong], return_counts=True)
    confusions = Counter({divmod(cell, labels): n for cell, n in zip(cells.tolist(), sizes.tolist(), strict=True)})
    arrays = {"rows": np.array([rows, rows - len(wrong)]), "loss": _loss_sums(losses)}
    return Sums(arrays | {"calibration": _calibration_sums(confidence, right), "labels": counts}, confusions)


def multi_label_sums(probabilities: np.ndarray, best: np.ndarray, truth: np.ndarray, right: np.ndarray) -> Sums:
    chosen = probabilities >= LABEL_THRESHOLD
    likelihoods = np.maximum(np.where(truth, probabilities, 1 - probabilities), _SMALLEST_PROBABILITY)
    arrays = {
        "rows": np.array([len(truth), np.count_nonzero(right)]),
        "loss": _loss_sums(-np.log(likelihoods).sum(axis=1)),
        "calibration": _calibration_sums(probabilities, truth),
        "labels": np.array([np.count_nonzero(marks, axis=0) for marks in (chosen & truth, chosen, truth)]),
        "top": np.count_nonzero(truth[np.arange(len(best)), best]),
    }
    return Sums(arrays)


def rating_sums(predicted: np.ndarray, truth: np.ndarray, right: np.ndarray, origin: float) -> Sums:
    """Moments are taken about `origin`, which should be near the mean so that they keep their digits."""
    x, y = predicted.astype(float) - origin, truth.astype(float) - origin
    moments = np.array([x, y, x * x, y * y, x * y, (x - y) ** 2]).sum(axis=1)
    return Sums(
        {"rows": np.array([len(x), np.count_nonzero(right)]), "loss": _loss_sums(np.abs(x - y)), "moments": moments}
    )


def _ratios(hits: int, predicted: int, support: int) -> dict[str, Any]:
    return {
        "precision": hits / (predicted or 1),
        "recall": hits / (support or 1),
        "f1": 2 * hits / (predicted + support or 1),
    }


def _rating_figures(sums: Sums) -> dict[str, Any]:
    rows = sums.arrays["rows"][0]
    x, y, xx, yy, xy, square_error = (sums.arrays["moments"] / rows).tolist()
    spread_x, spread_y = max(0, xx - x * x), max(0, yy - y * y)
    return {
        "rmse": math.sqrt(square_error),
        "baseline_rmse": math.sqrt(spread_y),
        "mae": float(sums.arrays["loss"][0] / rows),
        "mae_interval": mean_interval(*sums.arrays["loss"].tolist()),
        "r2": 1 - square_error / spread_y if spread_y > 1e-12 * yy else None,
        "pearson": (xy - x * y) / math.sqrt(spread_x * spread_y)
        if min(spread_x - 1e-12 * xx, spread_y - 1e-12 * yy) > 0
        else None,
    }


def _label_figures(sums: Sums, labels: list[str]) -> dict[str, Any]:
    counts = dict(zip(labels, sums.arrays["labels"].T.tolist(), strict=True))
    counts |= {label: [0, 0, support] for label, support in sums.unseen.items()}
    classes: dict[str, dict[str, Any]] = {
        label: _ratios(hits, predicted, support)
        | {
            "support": support,
            "precision_interval": wilson_interval(hits, predicted),
            "recall_interval": wilson_interval(hits, support),
        }
        for label, (hits, predicted, support) in counts.items()
    }
    met = [classes[label] for label, (_, predicted, support) in counts.items() if predicted or support]
    total, squares, measured = sums.arrays["loss"].tolist()
    sizes, confidence, came_true = sums.arrays["calibration"]
    return {
        "labels": labels,
        "unseen_labels": dict(sums.unseen),
        "log_loss": total / measured if measured else None,
        "log_loss_interval": mean_interval(total, squares, measured) if measured else None,
        "macro": {
            name: math.fsum(entry[name] for entry in met) / (len(met) or 1) for name in ("precision", "recall", "f1")
        },
        "micro": _ratios(*map(sum, zip(*counts.values(), strict=True))),
        "classes": classes,
        "calibration": {
            "error": float(np.abs(confidence - came_true).sum() / sizes.sum()),
            "bins": [
                {"rows": int(size), "confidence": claimed / size, "accuracy": true / size}
                for size, claimed, true in sums.arrays["calibration"].T.tolist()
                if size
            ],
        },
    }


def _confusion_figures(sums: Sums, labels: list[str]) -> dict[str, Any]:
    mistakes = [(cell, rows) for cell, rows in sorted(sums.confusions.items()) if cell[0] < len(labels)]
    matrix = None
    if len(labels) <= _LARGEST_MATRIX:
        matrix = np.diag(sums.arrays["labels"][0])
        for cell, rows in mistakes:
            matrix[cell] = rows
    commonest = sorted(mistakes, key=lambda mistake: -mistake[1])[:15]
    return {
        "confusion": None if matrix is None else matrix.tolist(),
        "top_confusions": [{"true": labels[t], "predicted": labels[p], "rows": rows} for (t, p), rows in commonest],
    }


def figures(sums: Sums, task: str, labels: list[str]) -> dict[str, Any]:
    rows, right = sums.arrays["rows"].tolist()
    result = {"task": task, "rows": rows, "accuracy": right / rows, "error": (rows - right) / rows}
    result["accuracy_interval"] = wilson_interval(right, rows)
    if task == "rating":
        return result | _rating_figures(sums)
    result |= _label_figures(sums, labels)
    if task == "classes":
        label, entry = max(result["classes"].items(), key=lambda item: item[1]["support"])
        baseline = {"label": label, "accuracy": entry["support"] / rows, "error": 1 - entry["support"] / rows}
        return result | {"baseline": baseline} | _confusion_figures(sums, labels)
    hits, predicted, support = sums.arrays["labels"]
    false_alarms, misses = predicted - hits, support - hits
    return result | {
        "hamming_loss": int((false_alarms + misses).sum()) / (rows * len(labels)),
        "precision_at_1": int(sums.arrays["top"]) / rows,
        "confusion": np.column_stack([rows - predicted - misses, false_alarms, misses, hits])
        .reshape(-1, 2, 2)
        .tolist(),
    }
