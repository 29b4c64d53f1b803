"""Which options each command takes. The command line, the Python signatures and their types are all built from this."""

import math
import os
from collections.abc import Iterator
from dataclasses import Field, fields
from typing import Any

from streamlr.errors import OptionError
from streamlr.option_values import label, name_of_column, names, thresholds
from streamlr.options import (
    METRICS,
    POSITIVE_HELP,
    REJECT_HELP,
    ColumnOptions,
    InputOptions,
    Options,
    RecipeOptions,
    RunOptions,
    SourceOptions,
    TrainOptions,
    flag,
    option,
)

OUTPUT_FORMATS = ("tsv", "csv", "jsonl", "json", "parquet")
_THRESHOLD_HELP = "In place of the stored thresholds: one for all, or LABEL=P. Repeat for more labels."
_METRIC_HELP = (
    "What to go by. Default: accuracy; but average precision or macro F1 where classes are rare, micro F1 or "
    "precision at 5 for several labels, and RMSE for a rating."
)
_KEEP_HELP = "Carry this column through, such as an id. Repeat for more."
_FILTER_HELP = (
    "Pass on the records where LABEL reaches its threshold. Repeat for any of several. For a rating, higher or lower."
)
_SELECTING = {"filter", "threshold", "top_share", "least_sure", "keep_all", "output_format"}


class OutputOptions(Options):
    output_format: str | None = option(None, OUTPUT_FORMATS, "Default: from the output's extension, else tsv.")
    keep: tuple[str, ...] = option((), names, _KEEP_HELP, "NAME")
    keep_all: bool = option(False, bool, "Write each record back with the answer added, in its own format.")
    answer_name: str | None = option(
        None, name_of_column, "Call the answer's columns NAME and NAME_probability.", "NAME"
    )
    top_k: int | None = option(None, int, "Give the K likeliest labels.", "K", (1, 10_000))
    all_probabilities: bool = option(False, bool, "Add every label's probability.")
    probability_of: str | None = option(None, label, "Give this label's probability, not the winner's.", "LABEL")
    expected_value: bool = option(False, bool, "Where the classes are numbers, give their probability-weighted mean.")
    threshold: Any = option(None, thresholds, _THRESHOLD_HELP, "P")
    filter: tuple[str, ...] = option((), names, _FILTER_HELP, "LABEL")
    top_share: float | None = option(None, float, "With --filter: pass on the best X of all records.", "X", (0, 1))
    least_sure: int | None = option(
        None, int, "Pass on the N different records that are most worth labelling.", "N", (1, math.inf)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = set(self.changed())
        if self.selects and not self.keep_all and (others := given - _SELECTING | given & {"output_format"}):
            chooser = "--least-sure" if self.least_sure else "--filter"
            raise OptionError(f"{chooser} passes records on unchanged, so {flag(min(others))} needs --keep-all")
        if self.top_share is not None and not self.filter:
            raise OptionError("--top-share needs --filter, to say which label is best")
        for first, second in _EXCLUSIVE:
            if {first, second} <= given:
                raise OptionError(f"give {flag(first)} or {flag(second)}, not both")

    @property
    def selects(self) -> bool:
        return bool(self.filter) or self.least_sure is not None

    @property
    def ranks(self) -> bool:
        """Whether a record's fate depends on all the others."""
        return self.top_share is not None or self.least_sure is not None

    @property
    def writes_records(self) -> bool:
        return self.selects or self.keep_all


_EXCLUSIVE = [
    ("top_k", "probability_of"),
    ("keep", "keep_all"),
    ("least_sure", "top_share"),
    ("least_sure", "threshold"),
    ("top_share", "threshold"),
    *(("expected_value", name) for name in ("top_k", "probability_of", "threshold")),
]


class DestinationOptions(Options):
    output_dir: str | None = option(None, os.fspath, "Score each new or changed file into this folder.", "DIR")
    rescore: bool = option(False, bool, "With --output-dir: also redo files scored by another model or other options.")
    summary: str | None = option(None, os.fspath, "Write the run's figures here as JSON.", "FILE")


class ScoringGates(Options):
    max_unknown_rate: float | None = option(None, float, "Gate on the share of unknown words.", "X", (0, 1))
    min_confidence: float | None = option(None, float, "Gate on the winners' mean probability.", "X", (0, 1))
    max_label_shift: float | None = option(None, float, "Gate on how far the label shares moved.", "X", (0, 1))
    max_skip_rate: float | None = option(None, float, "Gate on the share of rows skipped as bad.", "X", (0, 1))


class MetricGates(Options):
    min_accuracy: float | None = option(None, float, "Gate on the accuracy.", "X", (0, 1))
    min_macro_f1: float | None = option(None, float, "Gate on the macro F1.", "X", (0, 1))
    min_roc_auc: float | None = option(None, float, "Gate on the ROC AUC.", "X", (0, 1))
    min_average_precision: float | None = option(None, float, "Gate on the average precision.", "X", (0, 1))
    max_log_loss: float | None = option(None, float, "Gate on the log loss.", "X")
    max_rmse: float | None = option(None, float, "Gate on a rating model's RMSE.", "X")
    max_mae: float | None = option(None, float, "Gate on a rating model's mean absolute error.", "X")


class EvaluationOptions(Options):
    report: str | None = option(
        None, os.fspath, "Also write one page of HTML with figures, mistakes and plots.", "FILE"
    )
    plots: str | None = option(None, os.fspath, "Also draw the plots into this folder, as PNG files.", "DIR")
    positive: str | None = option(None, label, POSITIVE_HELP, "LABEL")
    precision: float | None = option(
        None, float, "Find each label's lowest threshold with this precision.", "P", (0, 1)
    )
    recall: float | None = option(None, float, "Find each label's highest threshold with this recall.", "R", (0, 1))
    threshold: Any = option(None, thresholds, _THRESHOLD_HELP, "P")
    reject_label: str | None = option(None, label, REJECT_HELP, "LABEL")


class ComparisonOptions(Options):
    metric: str | None = option(None, METRICS, _METRIC_HELP)
    positive: str | None = option(None, label, POSITIVE_HELP, "LABEL")
    seed: int = option(0, int, "Seed of the resampling.", "N", (0, (1 << 63) - 1))


class FoldOptions(Options):
    folds: int = option(5, int, "Number of folds.", "K", (2, math.inf))
    repeats: int = option(1, int, "Repeat with other seeds.", "R", (1, math.inf))


class TuningOptions(Options):
    time: float = option(60.0, float, "How long the whole run may take.", "SECONDS", (0, math.inf))
    metric: str | None = option(None, METRICS, _METRIC_HELP)


class AuditOptions(Options):
    top: int = option(1000, int, "List at most so many rows.", "N", (1, 1_000_000))
    keep: tuple[str, ...] = option((), names, _KEEP_HELP, "NAME")


class ExplanationOptions(Options):
    label: str | None = option(
        None, label, "Explain this label. Default: the predicted one, or with no text, all.", "LABEL"
    )
    top: int = option(15, int, "How many features to list.", "N", (1, math.inf))


class PreviewOptions(Options):
    multi_label: bool | None = option(None, bool, "Split the labels as for a multi-label model.")


_TRAINING = (SourceOptions, ColumnOptions, TrainOptions, MetricGates, RecipeOptions, InputOptions, RunOptions)
_LOCAL = {"scheduler", "worker_wait", "shards", "checkpoint"}
_ONE_MODEL = {"valid", "teacher", *(entry.name for entry in fields(MetricGates))}
_UNUSED_BY_AUDIT = {"positive", "precision", "recall", "threshold", "valid_share", "patience"}

# The classes, and those of their options that the command lacks.
COMMANDS: dict[str, tuple[tuple[type[Options], ...], set[str]]] = {
    "preview": ((PreviewOptions, ColumnOptions, InputOptions), set()),
    "train": (_TRAINING, set()),
    "predict": ((DestinationOptions, OutputOptions, ScoringGates, InputOptions, RunOptions), set()),
    "evaluate": ((EvaluationOptions, MetricGates, InputOptions, RunOptions), set()),
    "cv": ((FoldOptions, *_TRAINING), _LOCAL | _ONE_MODEL),
    "tune": ((TuningOptions, *_TRAINING), _LOCAL | {"init", "teacher"}),
    "audit": ((AuditOptions, *_TRAINING), _LOCAL | _ONE_MODEL | _UNUSED_BY_AUDIT),
    "compare": ((ComparisonOptions, InputOptions, RunOptions), _LOCAL),
    "explain": ((ExplanationOptions,), set()),
}


def options_of(command: str) -> Iterator[Field[Any]]:
    classes, without = COMMANDS[command]
    return (entry for cls in classes for entry in fields(cls) if entry.name not in without)
