"""index and similar."""

import click

from streamlr.cli import common
from streamlr.cli.common import PATH, command, option, options_from
from streamlr.errors import OptionError
from streamlr.options import RunOptions
from streamlr.system.outputs import open_output, refuse_overwriting
from streamlr.system.terminal import table
from streamlr.vectors import queries
from streamlr.vectors.building import write_index
from streamlr.vectors.cache import vector_file
from streamlr.vectors.index import Vectors


@command("streamlr index vectors.txt -o glove.idx")
@click.argument("vectors", type=PATH)
@option("-o", "--output", required=True, type=PATH, metavar="INDEX", help="Where to save the index.")
@option("--member", metavar="NAME", help="Which file to read from a .zip of several.")
@options_from(RunOptions, without=("temp_dir", "scheduler", "worker_wait"))
@common.quiet_option
def index(vectors: str, output: str, member: str | None, threads: int | None) -> None:
    """Turn a file of word vectors, or a name such as glove.6B.300d, into an index that opens at once."""
    run = RunOptions(threads)
    refuse_overwriting([output], [vectors])
    with open_output(output, "index") as file, vector_file(vectors, member) as (source, member):
        words, dimension = write_index(source, file, member, run.threads)
    common.tell(f"Indexed {words:,} words of {dimension} dimensions in {output}.")


@command(
    "streamlr similar glove.idx king woman --minus man",
    "streamlr similar glove.idx nurse engineer --axis he she",
)
@click.argument("vectors", type=PATH, metavar="V")
@click.argument("words", nargs=-1, required=True, metavar="WORD...")
@option("--minus", multiple=True, metavar="WORD", help="Subtract this word. Repeat for more.")
@option("--axis", nargs=2, metavar="A B", help="Place the words between these two: above 0 is nearer A.")
@option("--top", type=click.IntRange(1), default=10, metavar="N", help="How many words. Default: 10.")
@common.json_option
def similar(
    vectors: str, words: tuple[str, ...], minus: tuple[str, ...], axis: tuple[str, str] | None, top: int, as_json: bool
) -> None:
    """Find the nearest words, solve analogies, or check vectors for bias."""
    if axis and minus:
        raise OptionError("give --axis or --minus, not both")
    opened = Vectors(vectors)
    found = queries.along_axis(opened, words, *axis) if axis else queries.nearest(opened, words, minus, top)
    heading = f"{axis[0]} (+) or {axis[1]} (-)" if axis else "cosine"
    result = [{"word": word, "cosine": cosine} for word, cosine in found]
    common.show(result, as_json, lambda _: table([("word", heading), *found]))
