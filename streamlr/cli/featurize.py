"""featurize."""

from typing import Any

import click

from streamlr.cli import common
from streamlr.cli.common import PATH, command, option, options_from
from streamlr.errors import OptionError
from streamlr.options import FeatureOptions, InputOptions, RunOptions, SourceOptions
from streamlr.reading.files import paths_of
from streamlr.reading.matrices import labels_path
from streamlr.scoring import featurizing
from streamlr.system.outputs import refuse_overwriting
from streamlr.vectors.index import open_vectors


@command(
    "streamlr featurize reviews.tsv --vectors glove.idx -o features.npy", "streamlr featurize reviews.tsv -o ngrams.svm"
)
@common.inputs
@option("-o", "--output", required=True, type=PATH, metavar="OUT", help="A .tsv, .npy or .svm file.")
@options_from(SourceOptions, FeatureOptions, without=("weight_column", "normalize", "text_edges"))
@option(
    "--hash-bits", type=click.IntRange(1, 30), default=22, metavar="B", help=".svm has 2^B n-gram columns. Default: 22."
)
@options_from(InputOptions, RunOptions)
@common.quiet_option
def featurize(inputs: tuple[str, ...], output: str, hash_bits: int, vectors: str | None, **options: Any) -> None:
    """Write each record's features: its mean vector to .tsv or .npy, or its n-grams too to .svm."""
    if featurizing.output_kind(output) != "svm" and (options["ngrams"] or options["char_ngrams"] not in (None, "0")):
        raise OptionError("n-grams are sparse, so they go to a .svm file; .tsv and .npy hold the mean vectors")
    features = FeatureOptions.take(options)
    reading = InputOptions.take(options)
    run = RunOptions.take(options)
    refuse_overwriting([output, labels_path(output)], [vectors, *(paths_of(inputs) or ())])
    rows = featurizing.featurize(inputs, output, open_vectors(vectors), features, hash_bits, reading, run)
    common.tell(f"Wrote {rows:,} rows to {output}.")
