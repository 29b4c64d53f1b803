"""Starting from an earlier model: its features keep their scales, and new features and labels join them."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from streamlr.errors import DataError, OptionError
from streamlr.model.parts import Parts
from streamlr.options import FeatureOptions, Recipe, flag
from streamlr.training.learner import Learner
from streamlr.vectors.index import Vectors

_OF_ONE_RUN = {"epochs", "learning_rate", "valid_share", "patience", "seed"}


def inherited_recipe(start: Parts, given: dict[str, Any]) -> Recipe:
    """The old model's recipe, with the options given now. Those that its weights depend on cannot change."""
    old = start.recipe
    recipe = Recipe.take({name: value for name, value in asdict(old).items() if name not in _OF_ONE_RUN} | given)
    for entry in fields(FeatureOptions):
        if getattr(recipe, entry.name) != getattr(old, entry.name):
            raise OptionError(f"with --init, {flag(entry.name)} stays the model's: {getattr(old, entry.name)}")
    if recipe.task != old.task:
        raise OptionError(f"with --init, --loss and --multi-label must keep the model's task: {old.task}")
    return recipe


def expect_same_vectors(start: Parts, vectors: Vectors | None, dense_input: int) -> None:
    fingerprint, dimension = start.dense.index_fingerprint, len(start.dense.centre)
    if fingerprint != (vectors.fingerprint if vectors else None):
        wanted = "the --vectors that it was trained with" if fingerprint else "no --vectors"
        raise OptionError(f"the --init model needs {wanted}")
    if dense_input != (0 if fingerprint else dimension):
        wanted = f"dense rows of {dimension} numbers" if dimension and not fingerprint else "text"
        raise DataError(f"the --init model needs {wanted}")


def merged_keys(start: Parts, frequent: np.ndarray, limit: int) -> tuple[np.ndarray, int]:
    """The old keys then the new, and how many are old. In a full model the rarest old ones make room."""
    is_new = ~np.isin(frequent, start.keys)
    new = frequent[is_new][: max(limit - len(start.keys), limit // 8)]
    inherited = min(len(start.keys), limit - len(new))
    return np.concatenate([start.keys[:inherited], new]), inherited


def inherit_weights(learner: Learner, start: Parts, inherited: int, labels: list[str]) -> None:
    outputs = len(learner.bias)
    # One score for two labels becomes a score for each, half of it up and half down.
    splits = start.recipe.task == "classes" and len(start.bias) == 1 < outputs
    spread = np.array([-0.5, 0.5] if splits else [1], np.float32)
    columns = np.array([labels.index(label) for label in start.labels] if outputs > 1 else [0])
    for run in start.weight_runs():
        run = slice(min(run.start, inherited), min(run.stop, inherited))
        learner.cells[run, 1 + columns] = start.weights[run] * start.scales[run, None] * spread
    learner.dense[columns] = start.dense.weights * spread[:, None]
    learner.bias[:] = start.bias.min() if start.recipe.task == "multi-label" else 0
    learner.bias[columns] = start.bias * spread


def with_earlier_rows(statistics: dict[str, Any], start: Parts, labels: list[str]) -> dict[str, Any]:
    """The row counts of all the runs that made the model."""
    earlier = dict(zip(start.labels, start.training["label_rows"], strict=True))
    label_rows = [rows + earlier.get(label, 0) for label, rows in zip(labels, statistics["label_rows"], strict=True)]
    return statistics | {"rows": statistics["rows"] + start.training["rows"], "label_rows": label_rows}
