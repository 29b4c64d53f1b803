"""The options of each command, for type checkers. `python -m tests.reference` writes this."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class _Group0(TypedDict, total=False):
    multi_label: bool | None


class _Group1(TypedDict, total=False):
    category_column: str | int | Sequence[str | int] | None
    number_column: str | int | Sequence[str | int] | None
    vector_column: str | int | Sequence[str | int] | None


class _Group2(TypedDict, total=False):
    format: Literal["tsv", "csv", "jsonl", "json", "parquet", "arrow", "excel", "fasttext", "text", "documents", "dense", "npy"] | None
    text_column: str | int | Sequence[str | int] | None
    label_column: str | int | Sequence[str | int] | None
    label_from: Literal["folder", "file"] | None
    label_separator: str | None
    exact_labels: bool | None
    label_map: str | Mapping | Sequence | None
    header: bool | None
    delimiter: str | None
    quotes: bool | None
    escape: str | None
    encoding: str | None
    skip_bad_rows: bool | None


class _Group3(TypedDict, total=False):
    vectors: Any | None
    encoder: str | os.PathLike[str] | None
    weight_column: str | None
    ngrams: int | None
    char_ngrams: str | int | Sequence[int] | None
    term_value: Literal["auto", "presence", "count", "log"] | None
    text_edges: bool | None
    normalize: bool | None
    idf: Literal["auto", "smooth", "sqrt", "steep", "plain", "none"] | None
    supervised_weight: bool | None
    char_weight: float | None
    ngram_weight: float | None
    vector_weight: float | None
    min_df: int | None
    max_features: int | None
    memory: str | int | None
    standardize: bool | None
    loss: Literal["logistic", "hinge", "squared-hinge", "perceptron", "squared"] | None
    cost: float | None
    multi_label: bool | None
    soft_labels: bool | None
    tree: bool | None
    one_vs_rest: bool | None
    dropout: float | None
    l2: float | None
    l1: float | None
    intercept: bool | None
    class_weight: str | Mapping[Any, float] | Sequence | None
    epochs: int | None
    learning_rate: float | None
    decay: Literal["linear", "constant"] | None
    bias_rate: float | None
    shuffle: bool | None
    calibrate: bool | None
    reject_label: str | int | None
    exact_weights: bool | None
    max_size: str | int | None
    seed: int | None


class _Group4(TypedDict, total=False):
    valid: Any | None


class _Group5(TypedDict, total=False):
    init: Any | None


class _Group6(TypedDict, total=False):
    teacher: Any | None
    checkpoint: str | os.PathLike[str] | None
    shards: int | None


class _Group7(TypedDict, total=False):
    min_accuracy: float | None
    min_macro_f1: float | None
    min_roc_auc: float | None
    min_average_precision: float | None
    max_log_loss: float | None
    max_rmse: float | None
    max_mae: float | None


class _Group8(TypedDict, total=False):
    valid_share: float | None
    patience: int | None
    positive: str | int | None
    precision: float | None
    recall: float | None
    threshold: float | None


class _Group9(TypedDict, total=False):
    threads: int | None
    temp_dir: str | os.PathLike[str] | None


class _Group10(TypedDict, total=False):
    scheduler: str | None
    worker_wait: float | None


class _Group11(TypedDict, total=False):
    output_dir: str | os.PathLike[str] | None
    rescore: bool | None
    summary: str | os.PathLike[str] | None
    output_format: Literal["tsv", "csv", "jsonl", "json", "parquet"] | None
    keep: str | int | Sequence[str | int] | None
    keep_all: bool | None
    answer_name: str | None
    top_k: int | None
    all_probabilities: bool | None
    probability_of: str | int | None
    expected_value: bool | None
    threshold: float | str | Mapping[str, float] | Sequence[Any] | None
    filter: str | int | Sequence[str | int] | None
    top_share: float | None
    least_sure: int | None
    max_unknown_rate: float | None
    min_confidence: float | None
    max_label_shift: float | None
    max_skip_rate: float | None


class _Group12(TypedDict, total=False):
    report: str | os.PathLike[str] | None
    plots: str | os.PathLike[str] | None
    positive: str | int | None
    precision: float | None
    recall: float | None
    threshold: float | str | Mapping[str, float] | Sequence[Any] | None
    reject_label: str | int | None


class _Group13(TypedDict, total=False):
    folds: int | None
    repeats: int | None


class _Group14(TypedDict, total=False):
    time: float | None
    metric: Literal["accuracy", "macro-f1", "micro-f1", "average-precision", "roc-auc", "log-loss", "precision-at-1", "precision-at-5", "rmse"] | None


class _Group15(TypedDict, total=False):
    top: int | None
    keep: str | int | Sequence[str | int] | None


class _Group16(TypedDict, total=False):
    metric: Literal["accuracy", "macro-f1", "micro-f1", "average-precision", "roc-auc", "log-loss", "precision-at-1", "precision-at-5", "rmse"] | None
    positive: str | int | None
    seed: int | None


class _Group17(TypedDict, total=False):
    label: str | int | None
    top: int | None


class Preview(_Group0, _Group1, _Group2):
    pass


class Train(_Group1, _Group2, _Group3, _Group4, _Group5, _Group6, _Group7, _Group8, _Group9, _Group10):
    pass


class Predict(_Group2, _Group9, _Group10, _Group11):
    pass


class Evaluate(_Group2, _Group7, _Group9, _Group10, _Group12):
    pass


class Cv(_Group1, _Group2, _Group3, _Group5, _Group8, _Group9, _Group13):
    pass


class Tune(_Group1, _Group2, _Group3, _Group4, _Group7, _Group8, _Group9, _Group14):
    pass


class Audit(_Group1, _Group2, _Group3, _Group5, _Group9, _Group15):
    pass


class Compare(_Group2, _Group9, _Group16):
    pass


class Explain(_Group17):
    pass
