"""A fastText classifier as a streamlr model, a piece at a time.

Its outputs are linear in its input rows. So where there are fewer outputs than dimensions, each row is replaced by
what it adds to the outputs: the output matrix is folded into it.
"""

import math
import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from streamlr._kernels.fasttext.output import OutputLayer
from streamlr.errors import DataError
from streamlr.heads.base import Head
from streamlr.heads.classes import Classes, TwoClasses
from streamlr.heads.fasttext import FastTextClasses, FastTextLink, FastTextTags
from streamlr.model.data import Training, model_facts
from streamlr.model.fasttext.files import FastTextFile, Header, Loss, Matrix
from streamlr.model.scorers.fasttext import END_OF_LINE, FastTextFacts
from streamlr.model.weights.store import runs_of
from streamlr.options import RecipeOptions
from streamlr.reading.layout import Layout
from streamlr.reading.spelling import standard_label
from streamlr.system.kinds import FASTTEXT_MODEL, PathName, a_file_of, kind_of_file
from streamlr.system.parallel import ordered_map, thread_count
from streamlr.system.progress import progress
from streamlr.system.rereading import FileWatch
from streamlr.system.sections import SectionWriter, expect_finite

_LINKS = {
    Loss.SOFTMAX: FastTextLink.SOFTMAX,
    Loss.HS: FastTextLink.NONE,
    Loss.NS: FastTextLink.SIGMOID_TABLE,
    Loss.OVA: FastTextLink.SIGMOID_TABLE,
}
_MOST_THREADS = 4  # more would only take more memory


class _Dictionary:
    """Passes on the dictionary's bytes, and keeps what it says of the labels."""

    def __init__(self, file: FastTextFile, header: Header) -> None:
        self._file, self._header = file, header
        self.labels: list[bytes] = []
        self.label_rows: list[int] = []
        self.lines = 0  # of the training file

    def __iter__(self) -> Iterator[np.ndarray]:
        for spellings, counts in self._file.entries(self._header.words, are_labels=False):
            before, found, _ = (b"\0" + spellings.tobytes()).partition(b"\0" + END_OF_LINE + b"\0")
            if found:
                self.lines = int(counts[before.count(0)])
            yield spellings
        for spellings, counts in self._file.entries(self._header.labels, are_labels=True):
            self.labels += spellings.tobytes().split(b"\0")[:-1]
            self.label_rows += counts.tolist()
            yield spellings


def _label_names(file: FastTextFile, labels: list[bytes]) -> list[str]:
    """Without the usual prefix, unless a name would then be empty or another's."""
    whole = [label.decode(errors="backslashreplace") for label in labels]
    taken = {*whole, ""}
    if len(taken) <= len(whole):
        raise file.damaged("a label is empty or comes twice")
    return [name if (short := name.removeprefix("__label__")) in taken else short for name in whole]


def huffman_children(label_rows: list[int]) -> np.ndarray:
    """The tree of a hierarchical softmax, which the file does not hold. Ties must fall as they do in fastText.

    The labels come commonest first. Each new node joins the two rarest of the labels and nodes that are left.
    """
    labels = len(label_rows)
    counts = [*label_rows, *[math.inf] * (labels - 1)]
    children, leaf, node = [], labels - 1, labels
    for parent in range(labels, 2 * labels - 1):
        for _ in range(2):
            if leaf >= 0 and counts[leaf] < counts[node]:
                children.append(leaf)
                leaf -= 1
            else:
                children.append(node)
                node += 1
        counts[parent] = counts[children[-2]] + counts[children[-1]]
    return np.array(children, np.uint32).reshape(-1, 2)


def _head(loss: Loss, labels: list[str], has_several: bool) -> Head:
    """`has_several` is whether some training rows had several labels."""
    link = FastTextLink.SOFTMAX if loss is Loss.HS and len(labels) == 1 else _LINKS[loss]  # one label makes no tree
    if has_several or loss is Loss.OVA:
        return FastTextTags(labels, link=link)
    if link is not FastTextLink.SOFTMAX or len(labels) == 1:
        return FastTextClasses(labels, link=link)
    return TwoClasses(labels) if len(labels) == 2 else Classes(labels)


def _finite(file: FastTextFile, numbers: np.ndarray) -> np.ndarray:
    try:
        expect_finite(numbers)
    except ValueError as error:
        raise file.damaged(str(error)) from None
    return numbers


def _input_rows(
    file: FastTextFile, inputs: Matrix, folded: OutputLayer | None, threads: int | None
) -> Iterator[np.ndarray]:
    def read(run: slice) -> np.ndarray:
        rows = inputs.read(run.start, run.stop - run.start)
        return _finite(file, folded.apply(rows) if folded else rows)

    with progress("converting", inputs.rows, " rows") as advance:
        for rows in ordered_map(read, runs_of(inputs.rows, inputs.columns), threads):
            advance(len(rows))
            yield rows


def _convert(file: FastTextFile, output: BinaryIO, threads: int | None) -> None:
    header = file.header()
    writer = SectionWriter(output, "model")
    entries = _Dictionary(file, header)
    writer.add_pieces("entries", entries)
    if header.kept_buckets is not None:
        writer.add_pieces("kept_buckets", file.kept_buckets(header))
    inputs, outputs = file.matrices(header)
    labels = _label_names(file, entries.labels)
    label_rows = entries.label_rows
    # fastText counts line ends, and the last line of its training file may have had none.
    has_several = entries.lines > 0 and sum(label_rows) > entries.lines + 1
    head = _head(header.loss, labels, has_several)

    matrix = _finite(file, outputs.read(0, outputs.rows))
    if header.loss is Loss.HS and len(labels) > 1:
        writer.add("children", huffman_children(label_rows))
        matrix = matrix[:-1]  # a tree has one node fewer than it has labels
    elif head.outputs < len(labels):
        matrix = matrix[1:] - matrix[:1]
    folded = OutputLayer(header.dimension, matrix) if len(matrix) <= header.dimension else None
    if folded is None:
        writer.add("output_matrix", matrix)
    writer.add_pieces("input_rows", _input_rows(file, inputs, folded, threads))

    facts = FastTextFacts(
        loss=header.loss.name.lower(),
        dimension=header.dimension,
        words=header.words,
        buckets=header.buckets,
        word_ngrams=header.word_ngrams,
        fewest_characters=header.fewest_characters,
        most_characters=header.most_characters,
    )
    layout = Layout("fasttext", exact_labels=any(label != standard_label(label) for label in labels))
    rows = entries.lines if has_several else max(1, entries.lines, sum(label_rows))
    training = Training(rows, label_rows, None, None, 0, [])
    writer.finish(model_facts(facts.stored(), head, RecipeOptions(), layout, training))


def convert(path: PathName, output: BinaryIO, threads: int | None = None) -> None:
    name = os.fspath(path)
    if (kind := kind_of_file(name)) != FASTTEXT_MODEL:
        if not os.path.isfile(name):
            raise DataError(f"{name} is not a plain file, which a fastText model must be")
        raise DataError(f"{name} is {a_file_of(kind) + ', ' if kind else ''}not a fastText model")
    with open(name, "rb") as file:
        watch = FileWatch(file.fileno(), name)
        _convert(FastTextFile(file, name), output, min(thread_count(threads), _MOST_THREADS))
        watch.expect_no_rewriting(may_grow=False)
