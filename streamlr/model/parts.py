"""What a model consists of, and how that lies in its file. See docs/formats.md."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, BinaryIO

import numpy as np

from streamlr.options import MAX_DIMENSION, MAX_LABELS, InputOptions, Recipe
from streamlr.reading.layout import LABEL_THEN_TEXT, Layout
from streamlr.reading.records import rows_that_fit
from streamlr.system.sections import Sections, SectionWriter

_STEPS_PER_DOUBLING = 6


def frequency_codes(frequencies: np.ndarray) -> np.ndarray:
    return np.rint(_STEPS_PER_DOUBLING * np.log2(np.maximum(frequencies, 1))).astype(np.uint8)


def output_count(task: str, labels: int) -> int:
    """Two exclusive labels share one score: the log odds of the second."""
    return 1 if task == "rating" or (task == "classes" and labels == 2) else labels


@dataclass
class Dense:
    """Weights on (mean vector - centre) * scale, or on dense rows treated the same way."""

    weights: np.ndarray  # outputs x dimension
    centre: np.ndarray
    scale: float
    index_fingerprint: str | None = None  # None if the model was trained on dense rows
    index_path: str | None = None  # only where the vectors are too many to fold in
    folded_hashes: np.ndarray | None = None
    folded_scores: np.ndarray | None = None  # words x outputs


@dataclass
class Parts:
    labels: list[str]
    recipe: Recipe
    keys: np.ndarray
    scales: np.ndarray
    weights: np.ndarray  # features x outputs, on the scaled features
    bias: np.ndarray
    dense: Dense
    temperature: float = 1.0
    frequency_codes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    spellings: dict[int, str] = field(default_factory=dict)
    layout: Layout = LABEL_THEN_TEXT
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def frequencies(self) -> np.ndarray:
        """About how many training rows had each feature."""
        return np.exp2(self.frequency_codes / _STEPS_PER_DOUBLING)

    def weight_runs(self) -> Iterator[slice]:
        """Slices of the features, small enough to copy."""
        step = rows_that_fit(len(self.bias))
        return (slice(start, start + step) for start in range(0, max(1, len(self.keys)), step))

    def nonzero_weights(self) -> int:
        return sum(int(np.count_nonzero(self.weights[run])) for run in self.weight_runs())


def write_parts(parts: Parts, file: BinaryIO) -> None:
    writer, dense = SectionWriter(file, "model"), parts.dense
    writer.add("keys", parts.keys)
    writer.add("scales", parts.scales)
    if parts.nonzero_weights() < 0.95 * parts.weights.size:
        runs = [parts.weights[run] for run in parts.weight_runs()]
        writer.add("weight_mask", np.packbits(np.concatenate([run != 0 for run in runs]), bitorder="little"))
        writer.add_pieces("weights", (run[run != 0] for run in runs))
    else:
        writer.add("weights", parts.weights)
    writer.add("bias", parts.bias)
    writer.add("dense_weights", dense.weights)
    writer.add("centre", dense.centre)
    if dense.folded_hashes is not None and dense.folded_scores is not None:
        writer.add("folded_hashes", dense.folded_hashes)
        writer.add("folded_scores", dense.folded_scores)
    writer.add("frequency_codes", parts.frequency_codes)
    writer.add("spellings", np.frombuffer(json.dumps(sorted(parts.spellings.items())).encode(), np.uint8))
    writer.finish(
        {
            "labels": parts.labels,
            "recipe": asdict(parts.recipe),
            "temperature": parts.temperature,
            "dense": {
                "scale": dense.scale,
                "index_fingerprint": dense.index_fingerprint,
                "index_path": dense.index_path,
            },
            "layout": parts.layout.as_facts(),
            "training": parts.training,
        }
    )


def _layout_of_version_1(reading: dict[str, Any]) -> Layout:
    """It kept only the columns and the label map that were given as options."""
    options = InputOptions.take(dict(reading))
    has_names = not all(name.isdecimal() for name in (*options.text_column, *options.label_column))
    return Layout(
        "",
        header=has_names,
        text_columns=options.text_column,
        label_columns=options.label_column,
        label_map=options.label_map,
    )


def read_parts(sections: Sections) -> Parts:
    sections.verify()
    with sections.expecting_sense():
        facts = sections.facts
        labels, recipe = [label + "" for label in facts["labels"]], Recipe.take(dict(facts["recipe"]))
        outputs, keys = output_count(recipe.task, len(labels)), sections.array("keys", np.uint32, (None,))
        if len(labels) not in (
            range(1) if recipe.task == "rating" else range(1 + (recipe.task == "classes"), MAX_LABELS + 1)
        ):
            raise ValueError("it has the wrong number of labels")
        if "weight_mask" in sections:
            mask = sections.array("weight_mask", np.uint8, (-(-len(keys) * outputs // 8),))
            weights = np.zeros((len(keys), outputs), np.float32)
            is_stored = np.unpackbits(mask, count=weights.size, bitorder="little").view(bool)
            weights.reshape(-1)[is_stored] = sections.array("weights", np.float32, (None,))
        else:
            weights = sections.array("weights", np.float32, (len(keys), outputs))
        centre = sections.array("centre", np.float32, (None,))
        dense = Dense(sections.array("dense_weights", np.float32, (outputs, len(centre))), centre, **facts["dense"])
        if "folded_hashes" in sections:
            dense.folded_hashes = sections.array("folded_hashes", np.uint64, (None,))
            dense.folded_scores = sections.array("folded_scores", np.float32, (len(dense.folded_hashes), outputs))
        if len(centre) > MAX_DIMENSION or not 0 < facts["temperature"] < np.inf or not 0 < dense.scale < np.inf:
            raise ValueError("a number is out of range")
        return Parts(
            labels,
            recipe,
            keys,
            sections.array("scales", np.float32, (len(keys),)),
            weights,
            sections.array("bias", np.float32, (outputs,)),
            dense,
            facts["temperature"],
            sections.array("frequency_codes", np.uint8, (len(keys),)),
            dict(json.loads(sections.array("spellings", np.uint8).tobytes())),
            Layout.from_facts(facts["layout"]) if "layout" in facts else _layout_of_version_1(facts["reading"]),
            dict(facts["training"]),
        )
