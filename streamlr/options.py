"""Every option of reading and training, once: the command line and the Python API are both built from these."""

import math
import os
from dataclasses import Field, field, fields
from typing import Any, Self

from streamlr.errors import OptionError
from streamlr.option_values import (
    anything,
    character_lengths,
    checked,
    class_weights,
    delimiter_character,
    encoding_name,
    escape_character,
    file_size,
    label,
    memory_size,
    names,
    one_character,
    pairs,
)
from streamlr.values import Value

FORMATS = ("tsv", "csv", "jsonl", "json", "parquet", "arrow", "excel", "fasttext", "text", "documents", "dense", "npy")
METRICS = (
    "accuracy",
    "macro-f1",
    "micro-f1",
    "average-precision",
    "roc-auc",
    "log-loss",
    "precision-at-1",
    "precision-at-5",
    "rmse",
)
MAX_COLUMNS, MAX_OTHER_COLUMNS = 100_000, 60
MAX_LABELS, MAX_FLAT_LABELS = 200_000, 10_000
SHORTLIST = 100  # the labels that a tree gives for a row
TREE_LOSS = "squared-hinge"  # it is 0 for most of a node's children on most rows, so few weights move and stay
MAX_DIMENSION = 16_384
MAX_ROW_BYTES = 64 << 20

POSITIVE_HELP = "The class that single figures are about. Default: the model's, else the rarer of two."
REJECT_HELP = "Rows with this label should get no answer. A model remembers it."


def option(default: Any, kind: Any, help: str, metavar: str | None = None, within: Any = None) -> Any:
    """`kind` is bool, int, float, a tuple of choices, or a function that puts the value in standard form."""
    return field(default=default, metadata={"kind": kind, "help": help, "metavar": metavar, "within": within})


def help_of(entry: Field[Any]) -> str:
    if entry.default in (None, (), False):
        return entry.metadata["help"]
    return f"{entry.metadata['help']} Default: {'on' if entry.default is True else entry.default}."


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_arguments(options: dict[str, Any]) -> list[str]:
    """The command-line words for these option values."""
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, tuple) and value and isinstance(value[0], tuple):
            words += [flag(name), ",".join(map("=".join, value))]
        elif value is not None:
            for one in value if isinstance(value, tuple) else [value]:
                words += [flag(name), "tab" if one == "\t" else str(one)]
    return words


def as_call(options: dict[str, Any]) -> str:
    """The Python keywords for these option values."""
    return ", ".join(f"{name}={value!r}" for name, value in options.items() if value not in (None, ()))


def expect_no_others(options: dict[str, Any]) -> None:
    if options:
        raise TypeError(f"unknown option {next(iter(options))!r}")


class Options(Value):
    """Checks its fields against what option() says of them."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            if (value := getattr(self, entry.name)) is not entry.default:
                try:
                    standard = checked(value, entry.metadata["kind"], entry.metadata["within"])
                except (LookupError, TypeError, ValueError) as error:
                    raise OptionError(f"{flag(entry.name)} cannot be {value!r}: {error}") from None
                object.__setattr__(self, entry.name, standard)

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Remove this class's options from `values`, and build it from those that are not None."""
        taken = {entry.name: values.pop(entry.name, None) for entry in fields(cls)}
        return cls(**{name: value for name, value in taken.items() if value is not None})

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {e.name: getattr(self, e.name) for e in fields(self) if getattr(self, e.name) != e.default}


class InputOptions(Options):
    format: str | None = option(None, FORMATS, "The input's format. Default: from its extension and first records.")
    text_column: tuple[str, ...] = option((), names, "The text's column, by name or from 1. Repeat to join.", "NAME")
    label_column: tuple[str, ...] = option(
        (), names, "The label's column. Repeat it where each label has a column of 0 and 1.", "NAME"
    )
    label_from: str | None = option(None, ("folder", "file"), "Take each row's label from this name.")
    label_separator: str | None = option(
        None, one_character, "What joins several labels in a cell. Default: a comma.", "CHAR"
    )
    exact_labels: bool | None = option(
        None, bool, "Keep 250 and 250.0, or IT and it, apart. Default: merge them, or stop where both may be meant."
    )
    label_map: tuple[tuple[str, str], ...] = option(
        (), pairs, "Rename labels, or drop their rows: 1-2=negative,3=,4-5=positive.", "MAP"
    )
    header: bool | None = option(
        None,
        bool,
        "Whether a table's first row names its columns. Default: if it looks like names, and unlike the rows.",
    )
    delimiter: str | None = option(
        None, delimiter_character, "What separates fields. Default: from the extension and the first rows.", "CHAR"
    )
    quotes: bool | None = option(
        None, bool, "Whether a table's cells are quoted as in CSV. Default: if the first rows are."
    )
    escape: str | None = option(None, escape_character, "What escapes a quote in CSV, where it is not doubled.", "CHAR")
    encoding: str | None = option(None, encoding_name, "The input's encoding. Default: UTF-8.", "NAME")
    skip_bad_rows: bool = option(False, bool, "Count and skip rows that cannot be read, where one would stop the run.")

    @property
    def implies_multi_label(self) -> bool:
        return len(self.label_column) > 1 or self.label_separator is not None


class RunOptions(Options):
    threads: int | None = option(None, int, "Worker threads. Default: the CPUs available.", "N", (1, 1024))
    temp_dir: str | None = option(None, os.fspath, "Where temporary files go. Default: $TMPDIR or /var/tmp.", "DIR")
    scheduler: str | None = option(None, str, "Spread the work over this Dask cluster.", "ADDRESS")
    worker_wait: float = option(
        60.0, float, "Give up when the cluster has had no worker for so long.", "SECONDS", (0, math.inf)
    )


class FeatureOptions(Options):
    """How a text becomes features. A model's are fixed."""

    ngrams: int = option(2, int, "Longest word n-gram; 0 for none.", "N", (0, 8))
    char_ngrams: str = option(
        "auto",
        character_lengths,
        "Lengths of character n-grams, or 0. auto is 3-5 for up to 8 MiB of text, or where many words are rare.",
        "RANGE",
    )
    term_value: str = option(
        "auto",
        ("auto", "presence", "count", "log"),
        "What a feature's repeats in a row count for. auto is log for a tree, or for three or more classes and up to "
        "8 MiB of text; else presence.",
    )
    text_edges: bool | None = option(
        None, bool, "Add features for a text's first and last words. Default: on, with the usual n-grams."
    )
    normalize: bool = option(True, bool, "Scale each row's n-grams to length 1.")

    @property
    def char_range(self) -> tuple[int, int]:
        return (int(self.char_ngrams[0]), int(self.char_ngrams[2])) if "-" in self.char_ngrams else (0, 0)

    @property
    def has_ngrams(self) -> bool:
        return bool(self.ngrams or self.char_range[0])


class RecipeOptions(FeatureOptions):
    """All that decides which model a set of rows gives. None and auto leave an option to the rows."""

    idf: str = option(
        "auto",
        ("auto", "smooth", "sqrt", "steep", "plain", "none"),
        "How much less common features count. plain is ln(n / df), and smooth adds 1. sqrt and steep are smooth to the "
        "powers 0.5 and 1.5. auto is sqrt, or steep for a tree.",
    )
    supervised_weight: bool = option(True, bool, "Weigh features by how unevenly the classes use them.")
    char_weight: float = option(0.4, float, "Weight of character n-grams beside words.", "X", (0, 100))
    ngram_weight: float | None = option(
        None,
        float,
        "Weight of word n-grams beside words. Default: 0.85 for two classes, 0.7 for more, 0.5 for a tree.",
        "X",
        (0, 100),
    )
    vector_weight: float | None = option(
        None,
        float,
        "Length of the mean vector; the n-grams have 1. Default: from 1.5 for little text down to 0.15.",
        "X",
        (0.001, 100),
    )
    min_df: int = option(1, int, "Drop features found in fewer rows.", "N", (1, math.inf))
    max_features: int | None = option(
        None, int, "Keep this many frequent features. Default: as many as help, up to 524288.", "N", (1, 1 << 26)
    )
    memory: str = option("384M", memory_size, "Budget for the weights; features are dropped to fit.", "SIZE")
    standardize: bool = option(True, bool, "Centre and scale the mean vectors.")

    loss: str = option(
        "logistic",
        ("logistic", "hinge", "squared-hinge", "perceptron", "squared"),
        "What training minimizes. With squared, the model predicts a number. A tree has squared-hinge.",
    )
    cost: float = option(1.0, float, "The margin that the hinge loss asks for.", "X", (0, 1e6))
    multi_label: bool | None = option(None, bool, "Whether a row may have several labels, joined by commas.")
    soft_labels: bool = option(
        False, bool, "A label is the probability of the class 1, or one for each class: in columns, or a JSON object."
    )
    tree: bool | None = option(None, bool, "Arrange the labels in a tree. Default: where there are over 300.")
    one_vs_rest: bool | None = option(
        None, bool, "Train each class against the rest, not a softmax. Default: only where the loss needs it."
    )
    dropout: float | None = option(
        None,
        float,
        "Share of n-grams that each step leaves out. Default: 0.3 below 100,000 rows, without a penalty or a tree.",
        "X",
        (0, 0.9),
    )
    l2: float = option(0.0, float, "L2 penalty.", "X", (0, math.inf))
    l1: float = option(0.0, float, "L1 penalty; gives true zeros.", "X", (0, math.inf))
    intercept: bool = option(True, bool, "Learn a bias.")
    class_weight: Any = option(
        None, class_weights, "Multiply each class's odds: balanced, none, or LABEL=WEIGHT,LABEL=WEIGHT.", "WEIGHTS"
    )

    epochs: int | None = option(
        None, int, "Passes over the rows. Default: 4, and up to 30 where labels have few texts.", "N", (1, 1 << 30)
    )
    learning_rate: float | None = option(
        None,
        float,
        "The first rate. Default: 1.4 for a softmax and 2.8 for a sigmoid, more on small data; less for other losses.",
        "X",
        (0, math.inf),
    )
    decay: str = option("linear", ("linear", "constant"), "How the rate changes. linear falls to 0 at the last step.")
    bias_rate: float = option(0.02, float, "The bias's share of the rate.", "X", (0, 1e6))
    shuffle: bool = option(True, bool, "Visit the rows in a new random order each epoch.")
    calibrate: bool = option(True, bool, "Let held-out rows fit the probabilities.")
    valid_share: float = option(0.0, float, "Validate on this share of the rows.", "X", (0, 0.9))
    patience: int = option(3, int, "Stop after N epochs with no better validation loss; 0 never.", "N", (0, 1 << 30))
    positive: str | None = option(None, label, POSITIVE_HELP, "LABEL")
    precision: float | None = option(
        None, float, "Store a threshold that reaches this precision on new rows.", "P", (0, 1)
    )
    recall: float | None = option(None, float, "Store thresholds that reach this recall on new rows.", "R", (0, 1))
    threshold: float | None = option(
        None, float, "Store this threshold, for all labels or the --positive.", "P", (0, 1)
    )
    reject_label: str | None = option(None, label, REJECT_HELP, "LABEL")
    exact_weights: bool = option(False, bool, "Keep every weight in 32 bits, where a smaller model would do as well.")
    max_size: str | None = option(
        None, file_size, "Drop the weakest weights until the model's file fits, or none.", "SIZE"
    )
    seed: int = option(0, int, "Seed of every random choice.", "N", (0, (1 << 63) - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss == "squared" and self.multi_label:
            raise OptionError("--loss squared predicts one number, so it cannot go with --multi-label")
        if self.class_weight and (self.loss == "squared" or self.multi_label):
            raise OptionError("--class-weight needs one class for each row; use --weight-column instead")
        if self.soft_labels and (self.loss != "logistic" or self.multi_label):
            raise OptionError("--soft-labels needs the logistic loss, and cannot go with --multi-label")
        if self.exact_weights and self.max_size:
            raise OptionError("give --exact-weights or --max-size, not both")
        if self.precision is not None and self.recall is not None:
            raise OptionError("one threshold cannot promise both; give --precision or --recall")
        if self.threshold is not None and (self.promises or self.loss == "squared"):
            raise OptionError("--threshold needs a model with labels, and cannot go with --precision or --recall")
        if self.promises and (self.loss == "squared" or not self.calibrate):
            raise OptionError("--precision and --recall need a model with labels, and cannot go with --no-calibrate")

    @property
    def promises(self) -> dict[str, Any]:
        """What the thresholds are to reach."""
        wanted = {"precision": self.precision, "recall": self.recall}
        return {name: value for name, value in wanted.items() if value is not None}


class ColumnOptions(Options):
    """The columns that are features beside the text."""

    category_column: tuple[str, ...] = option(
        (), names, "A column whose value, or each value of a list, is a feature. Repeat for more.", "NAME"
    )
    number_column: tuple[str, ...] = option(
        (), names, "A column of numbers, whose effect need not be linear. Repeat for more.", "NAME"
    )
    vector_column: tuple[str, ...] = option(
        (), names, "A column of lists of floats, such as embeddings. Repeat for more.", "NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.category_column + self.number_column + self.vector_column) > MAX_OTHER_COLUMNS:
            raise OptionError(f"at most {MAX_OTHER_COLUMNS} columns can be features beside the text")


class SourceOptions(Options):
    """What training reads besides the text and the label."""

    vectors: Any = option(
        None, anything, "Add word vectors: an index, a vector file, or a name such as glove.6B.300d.", "V"
    )
    encoder: Any = option(
        None, os.fspath, "A sentence-transformers model, by name or folder, whose embedding joins the features.", "NAME"
    )
    weight_column: str | None = option(None, str, "A column of row weights.", "NAME")


class TrainOptions(Options):
    valid: Any = option(None, anything, "Validate on this file after each epoch, and keep the best epoch.", "FILE")
    init: Any = option(None, anything, "Continue from this model.", "MODEL")
    teacher: Any = option(None, anything, "Learn this model's probabilities, for rows that need no labels.", "MODEL")
    checkpoint: str | None = option(None, os.fspath, "Save each epoch here, and resume from it.", "FILE")
    shards: int = option(8, int, "With --scheduler: how many workers can train at once.", "N", (1, 256))
