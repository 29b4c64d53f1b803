"""What a model consists of, and how that lies in its file. See docs/formats.md."""

from __future__ import annotations  # or a NamedTuple would load the lazy imports that its fields name

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, BinaryIO, NamedTuple, cast

from streamlr.heads.base import Head
from streamlr.model.scorers.base import Scorer
from streamlr.options import RecipeOptions
from streamlr.reading.layout import Layout
from streamlr.system.sections import SectionWriter
lazy from streamlr.vectors.encoder import Encoder


class Training(NamedTuple):
    """What training saw."""

    rows: int
    label_rows: list[int]
    unknown_rate: float | None  # of the words of new rows
    mean_rating: float | None
    learning_rate: float
    history: list[dict[str, float]]  # empty for a converted model
    label_weights: list[float] | None = None  # where rows have weights
    calibration_rows: int = 0
    # Of held-out rows, where there were any.
    held_out_rows: int | None = None
    folds: int | None = None  # where they came from cross-validation, and the model was then trained on them too
    confidence: float | None = None
    accuracy: float | None = None
    agreement: float | None = None  # with a teacher, on the likeliest label
    predicted_shares: list[float] | None = None
    positive: dict[str, Any] | None = None  # that label's number, average precision, precision and recall
    # Where rows have weights: their sum, and the weight of a row that takes one whole step.
    total_weight: float | None = None
    row_weight: float | None = None
    cutoff: float | None = None  # the least importance of a weight that a flat model keeps

    @property
    def label_totals(self) -> Sequence[float]:
        return self.label_weights or self.label_rows

    @property
    def weight(self) -> float:
        return self.total_weight or self.rows

    @property
    def step_weight(self) -> float:
        return self.row_weight or 1

    def as_facts(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self._asdict().items()
            if value is not None or name not in self._field_defaults
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any], labels: int) -> Training:
        training = cls(**facts)
        shares = training.label_rows if training.predicted_shares is None else training.predicted_shares
        weights = training.label_totals
        numbers = [
            training.rows,
            training.calibration_rows,
            training.learning_rate,
            *training.label_rows,
            *shares,
            *weights,
        ]
        optional = (
            training.unknown_rate,
            training.held_out_rows,
            training.folds,
            training.confidence,
            training.accuracy,
        )
        sizes = (training.agreement, training.total_weight, training.row_weight, training.cutoff)
        numbers += [number for number in (*optional, *sizes) if number is not None]
        numbers += [entry[name] for entry in training.history for name in ("epoch", "train_loss", *training.history[0])]
        if training.positive is not None:
            numbers += [training.positive[name] for name in ("average_precision", "precision", "recall")]
            numbers.append(range(labels)[training.positive["label"]])
        if not labels or training.mean_rating is not None:
            numbers.append(abs(training.mean_rating))  # type: ignore[arg-type]
        has_sizes = len(training.label_rows) == len(shares) == len(weights) == labels and training.rows >= 1
        has_sizes = has_sizes and min(training.weight, training.step_weight) > 1e-100
        has_lists = all(type(value) is list for value in (training.label_rows, shares, training.history))
        if not (
            has_sizes and has_lists and all(type(number) in (int, float) and 0 <= number < 1e300 for number in numbers)
        ):
            raise ValueError("its record of training is malformed")
        return training


def model_facts(
    scorer_facts: dict[str, Any], head: Head, recipe: RecipeOptions, layout: Layout, training: Training
) -> dict[str, Any]:
    return {
        "scorer": scorer_facts,
        "head": head.as_facts(),
        "recipe": asdict(recipe),
        "layout": layout.as_facts(),
        "training": training.as_facts(),
    }


class ModelData(NamedTuple):
    """Built whole, and never changed."""

    scorer: Scorer
    head: Head
    recipe: RecipeOptions
    layout: Layout
    training: Training
    encoder: Encoder | None = None  # the scorer takes cells that have its embeddings

    def write(self, file: BinaryIO) -> None:
        writer = SectionWriter(file, "model")
        scorer_facts, arrays = self.scorer.stored()
        for name, array in arrays.items():
            writer.add(name, array)
        facts = model_facts(scorer_facts, self.head, self.recipe, self.layout, self.training)
        writer.finish(facts | {"encoder": self.encoder.as_facts()} if self.encoder else facts)

    def size(self) -> int:
        """The bytes of its file."""
        self.write(cast(BinaryIO, counter := _ByteCounter()))
        return counter.size


class _ByteCounter:
    size = 0

    def write(self, data: bytes) -> int:
        self.size += len(data)
        return len(data)
