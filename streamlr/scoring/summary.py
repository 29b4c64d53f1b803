"""What a scoring run saw, beside what training saw, and the gates on it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamlr.errors import GateError
from streamlr.model.model import LABEL_THRESHOLD, Model
from streamlr.options import Options, flag, option
from streamlr.reading.records import BadRows


@dataclass(frozen=True)
class Gates(Options):
    max_unknown_rate: float | None = option(None, float, "Gate on the share of unknown words.", "X", (0, 1))
    min_confidence: float | None = option(None, float, "Gate on the winners' mean probability.", "X", (0, 1))
    max_label_shift: float | None = option(None, float, "Gate on how far the label shares moved.", "X", (0, 1))
    max_skip_rate: float | None = option(None, float, "Gate on the share of rows skipped as bad.", "X", (0, 1))


def enforce(gates: Options, figures: dict[str, Any], name: str) -> None:
    """A gate min_x or max_x is checked against figures[x]; one with no figure to check passes."""
    for gate, limit in gates.changed().items():
        value = figures[gate[4:]]
        if value is not None and (value < limit if gate.startswith("min") else value > limit):
            side = "below" if gate.startswith("min") else "above"
            raise GateError(f"{name}: the {gate[4:].replace('_', ' ')} is {value:.4f}, {side} {flag(gate)} {limit:g}")


@dataclass
class Tally:
    """Only whole numbers are added up, so the totals do not depend on the chunks."""

    bad_rows: BadRows = field(default_factory=BadRows)
    scored: int = 0
    words: int = 0
    unknown_words: int = 0
    rows_without_known_words: int = 0
    millionths: int = 0  # of confidence, or of the predicted ratings
    label_rows: Any = 0

    def measure(
        self, model: Model, values: np.ndarray, best: np.ndarray | None, word_counts: np.ndarray | None
    ) -> None:
        top = values[:, 0] if best is None else values[np.arange(len(best)), best]
        self.millionths = int(np.rint(top.astype(float) * 1e6).sum())
        if model.task == "multi-label":
            self.label_rows = np.count_nonzero(values >= LABEL_THRESHOLD, axis=0)
        elif best is not None:
            self.label_rows = np.bincount(best, minlength=values.shape[1])
        if word_counts is not None:
            words, unknown = word_counts.T
            empty = int(np.count_nonzero(words == 0))  # each counts as an unknown word, or a blank feed would pass
            self.words, self.unknown_words = int(words.sum()) + empty, int(unknown.sum()) + empty
            self.rows_without_known_words = int(np.count_nonzero(words == unknown))

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, self.bad_rows.plus(value) if name == "bad_rows" else getattr(self, name) + value)

    def figures(self, model: Model) -> dict[str, Any]:
        learned, labels, read = model.parts.training, model.labels, self.scored + self.bad_rows.total
        shares, old_shares = np.zeros(len(labels)) + self.label_rows, np.array(learned["label_rows"], float)
        has_shares = shares.any() and old_shares.any()
        mean = self.millionths / 1e6 / self.scored if self.scored else None
        counts_words = bool(model.parts.recipe.ngrams or model.parts.dense.index_fingerprint) and self.words
        return {
            "rows_read": read,
            "rows_scored": self.scored,
            "rows_skipped": self.bad_rows.total,
            "skip_rate": self.bad_rows.total / read if read else None,
            "rows_without_known_words": self.rows_without_known_words if counts_words else None,
            "unknown_rate": self.unknown_words / self.words if counts_words else None,
            "mean_confidence": mean if labels else None,
            "mean_rating": None if labels else mean,
            "label_shares": dict(zip(labels, (shares / max(1, self.scored)).tolist(), strict=True)),
            "label_shift": float(np.abs(shares / shares.sum() - old_shares / old_shares.sum()).sum() / 2)
            if has_shares
            else None,
        }


def training_figures(model: Model) -> dict[str, Any]:
    """What to expect of new rows that are like the training rows."""
    learned = model.parts.training
    return {
        "rows": learned["rows"],
        "unknown_rate": learned["unknown_rate"],
        "mean_confidence": learned.get("confidence"),
        "mean_rating": learned["mean_rating"],
        "label_shares": {
            label: rows / learned["rows"] for label, rows in zip(model.labels, learned["label_rows"], strict=True)
        },
    }
