"""Every option of reading and training, once: the command line and the Python API are both built from these."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import Field, field, fields
from numbers import Integral, Real
from typing import Any, Self

from streamlr.errors import OptionError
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


def _checked(value: Any, kind: Any, within: tuple[float, float] | None) -> Any:
    if isinstance(kind, tuple):
        if value not in kind:
            raise ValueError(f"choose from {', '.join(kind)}")
        return value
    if kind is bool and value not in (True, False):
        raise ValueError("expected True or False")
    if kind in (int, float) and (not isinstance(value, Integral if kind is int else Real) or not math.isfinite(value)):
        raise ValueError(f"expected {'a whole' if kind is int else 'a finite'} number")
    if within and not within[0] <= value <= within[1]:
        raise ValueError(f"the range is {within[0]} to {within[1]}" if within[1] < math.inf else "it is too small")
    return kind(value)


class Options(Value):
    """Checks its fields against what option() says of them."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            if (value := getattr(self, entry.name)) is not entry.default:
                try:
                    checked = _checked(value, entry.metadata["kind"], entry.metadata["within"])
                except (LookupError, TypeError, ValueError) as error:
                    raise OptionError(f"{flag(entry.name)} cannot be {value!r}: {error}") from None
                object.__setattr__(self, entry.name, checked)

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Remove this class's options from `values`, and build it from those that are not None."""
        taken = {entry.name: values.pop(entry.name, None) for entry in fields(cls)}
        return cls(**{name: value for name, value in taken.items() if value is not None})

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {e.name: getattr(self, e.name) for e in fields(self) if getattr(self, e.name) != e.default}


def names(value: str | int | Sequence[str | int]) -> tuple[str, ...]:
    return (str(value),) if isinstance(value, str | int) else tuple(map(str, value))


def label(value: str | int) -> str:
    return str(value)


def name_of_column(value: str) -> str:
    if not value or not value.isprintable():
        raise ValueError("give a name on one line")
    return value


def pairs(value: str | Mapping | Sequence) -> tuple[tuple[str, str], ...]:
    if isinstance(value, str):
        if not all("=" in entry for entry in value.split(",")):
            raise ValueError("write it as KEY=VALUE,KEY=VALUE")
        return pairs([entry.split("=", 1) for entry in value.split(",")])
    items: Any = value.items() if isinstance(value, Mapping) else value
    return tuple((str(key).strip(), "" if mapped is None else str(mapped).strip()) for key, mapped in items)


def _class_weights(value: str | Mapping[Any, float] | Sequence) -> str | tuple[tuple[str, str], ...] | None:
    if value == "none":
        return None
    if value != "balanced" and not all(0 <= float(weight) < math.inf for _, weight in pairs(value)):
        raise ValueError("a weight is a finite number, 0 or more")
    return "balanced" if value == "balanced" else pairs(value)


def _character_range(value: str | int | Sequence[int]) -> str:
    text = "-".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if text in ("auto", "0"):
        return text
    if not (match := re.fullmatch(r"([1-9])(?:-([1-9]))?", text)) or match[1] > (match[2] or match[1]):
        raise ValueError("write auto, 0, or lengths from 1 to 9 such as 3-5")
    return f"{match[1]}-{match[2] or match[1]}"


def _size(value: str | int) -> str:
    if not size_in_bytes(str(value)) >= 1 << 20:
        raise ValueError("the least is 1M")
    return str(value)


def _file_size(value: str | int) -> str | None:
    if value == "none":
        return None
    size_in_bytes(str(value))
    return str(value)


def size_in_bytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])I?)?B?", text.upper())):
        raise ValueError("write a size such as 512M or 2G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def _encoding(name: str) -> str:
    "".encode(name)
    return name


def _character(value: str) -> str:
    character = "\t" if value in ("tab", "\\t") else value
    if len(character) != 1:
        raise ValueError("give one character, or tab")
    return character


def _delimiter(value: str) -> str:
    if not (character := _character(value)).isascii() or character in '"\r\n\0':
        raise ValueError("give one ASCII character other than a quote, or tab")
    return character


def _escape(value: str) -> str:
    return value if value == '"' else _delimiter(value)


def thresholds(value: float | str | Mapping[str, float] | Sequence[Any]) -> float | tuple[tuple[str, str], ...] | None:
    """One number, or a number for each of some labels."""
    if isinstance(value, tuple | list) and len(value) < 2 and not any(isinstance(one, tuple | list) for one in value):
        return thresholds(value[0]) if value else None
    if isinstance(value, Real) or (isinstance(value, str) and "=" not in value):
        return _checked(float(value), float, None)
    entries: Any = [value] if isinstance(value, str) else value
    found = (
        entries
        if isinstance(entries, Mapping)
        else [one.rsplit("=", 1) if isinstance(one, str) else one for one in entries]
    )
    if not isinstance(found, Mapping) and not all(len(one) == 2 for one in found):
        raise ValueError("give one number, or LABEL=P for each label")
    if not all(0 <= float(number) <= 1 for _, number in pairs(found)):
        raise ValueError("the range is 0 to 1")
    return pairs(found)


def anything(value: Any) -> Any:
    return value


class InputOptions(Options):
    format: str | None = option(None, FORMATS, "The input's format. Default: from its extension and first records.")
    text_column: tuple[str, ...] = option((), names, "The text's column, by name or from 1. Repeat to join.", "NAME")
    label_column: tuple[str, ...] = option(
        (), names, "The label's column. Repeat it where each label has a column of 0 and 1.", "NAME"
    )
    label_from: str | None = option(None, ("folder", "file"), "Take each row's label from this name.")
    label_separator: str | None = option(
        None, _character, "What joins several labels in a cell. Default: a comma.", "CHAR"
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
        None, _delimiter, "What separates fields. Default: from the extension and the first rows.", "CHAR"
    )
    quotes: bool | None = option(
        None, bool, "Whether a table's cells are quoted as in CSV. Default: if the first rows are."
    )
    escape: str | None = option(None, _escape, "What escapes a quote in CSV, where it is not doubled.", "CHAR")
    encoding: str | None = option(None, _encoding, "The input's encoding. Default: UTF-8.", "NAME")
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
        _character_range,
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
        ("auto", "smooth", "sqrt", "plain", "none"),
        "How much less common features count. plain is ln(n / df), smooth adds 1, and sqrt is its root. "
        "auto is sqrt, or smooth for a tree.",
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
    memory: str = option("384M", _size, "Budget for the weights; features are dropped to fit.", "SIZE")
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
        None, _class_weights, "Multiply each class's odds: balanced, none, or LABEL=WEIGHT,LABEL=WEIGHT.", "WEIGHTS"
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
        None, _file_size, "Drop the weakest weights until the model's file fits, or none.", "SIZE"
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
