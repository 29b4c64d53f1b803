"""The loop over epochs: the schedule, validation, early stopping and checkpoints."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamlr.errors import OptionError, note
from streamlr.system.outputs import open_output
from streamlr.system.progress import progress
from streamlr.system.sections import Sections, SectionWriter
from streamlr.system.spill import Spill
from streamlr.training.learner import Learner, TrainingSet


@dataclass(frozen=True)
class Checkpoint:
    """`identity` stands for the rows and the options; a file with another one is from another job."""

    path: str
    identity: str


class _BestEpoch:
    """The weights of the best epoch so far, kept on disk."""

    def __init__(self, new_spill: Callable[[], Spill]) -> None:
        self._new_spill = new_spill

    def keep(self, arrays: list[Any]) -> None:
        self._spill = self._new_spill()
        self.offsets = [self._spill.append(array) for array in arrays]

    def read_into(self, array: Any, number: int) -> Any:
        return self._spill.read_into(array, self.offsets[number])


def _best_epoch(history: list[dict[str, float]]) -> int:
    return int(min(history, key=lambda entry: entry["valid_loss"])["epoch"])


def _save(checkpoint: Checkpoint, learner: Learner, best: _BestEpoch | None, history: list[dict[str, float]]) -> None:
    with open_output(checkpoint.path, "checkpoint") as file:
        writer = SectionWriter(file, "checkpoint")
        for number, (name, array) in enumerate(learner.arrays.items()):
            writer.add(name, array)
            if best:
                writer.add(f"best_{name}", best.read_into(array.copy(), number))
        writer.finish({"identity": checkpoint.identity, "history": history})


def _resume(checkpoint: Checkpoint, learner: Learner, best: _BestEpoch | None) -> list[dict[str, float]]:
    if not os.path.exists(checkpoint.path) or not os.path.getsize(checkpoint.path):
        return []
    saved = Sections.map(checkpoint.path, "checkpoint")
    saved.verify()
    if saved.is_outdated or saved.facts["identity"] != checkpoint.identity:
        note(f"{checkpoint.path} is from other rows, options or releases, so training starts from the beginning")
        return []
    for name, array in learner.arrays.items():
        array[...] = saved.array(name)
    if best:
        best.keep([saved.array(f"best_{name}") for name in learner.arrays])
    return saved.facts["history"]


def run_epochs(
    learner: Learner,
    training: TrainingSet,
    validation: TrainingSet | None,
    epochs: int,
    rate: float,
    new_spill: Callable[[], Spill],
    checkpoint: Checkpoint | None = None,
    interrupt: Callable[[], None] = lambda: None,
) -> list[dict[str, float]]:
    """Train, and return each epoch's losses. With validation, the learner ends at the best epoch."""
    recipe = learner.recipe
    if rate * recipe.l2 >= 1:
        raise OptionError(f"--l2 times --learning-rate ({rate:g}) must be below 1")
    best = _BestEpoch(new_spill) if validation else None
    history = _resume(checkpoint, learner, best) if checkpoint else []
    with progress("training", training.rows * (epochs - len(history)), " rows") as advance:

        def step_done(rows: int) -> None:
            interrupt()
            advance(rows)

        for epoch in range(len(history), epochs):
            if best and history and 0 < recipe.patience <= epoch - _best_epoch(history):
                break
            first, last = learner.rates(rate, epoch)
            met = training.learn(learner, epoch, first, last, step_done)
            history.append({"epoch": epoch + 1, "train_loss": met / training.rows})
            if validation and best:
                history[-1]["train_loss"] = training.loss(learner) / training.rows
                history[-1]["valid_loss"] = validation.loss(learner) / max(1, validation.rows)
                if _best_epoch(history) == epoch + 1:
                    best.keep(list(learner.arrays.values()))
            if checkpoint:
                _save(checkpoint, learner, best, history)
    if best and _best_epoch(history) < len(history):
        for number, array in enumerate(learner.arrays.values()):
            best.read_into(array, number)
    learner.expect_finite()
    return history
