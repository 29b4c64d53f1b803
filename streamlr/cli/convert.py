"""convert."""

import click

from streamlr.cli import common
from streamlr.cli.common import PATH, command, option, options_from
from streamlr.model.fasttext import converting
from streamlr.options import RunOptions
from streamlr.system.outputs import open_output, refuse_overwriting


@command("streamlr convert quality.bin -o quality.model")
@click.argument("path", type=PATH, metavar="FASTTEXT_MODEL")
@option("-o", "--output", required=True, type=PATH, metavar="MODEL", help="Where to save the model.")
@options_from(RunOptions, without=("temp_dir", "scheduler", "worker_wait"))
@common.quiet_option
def convert(path: str, output: str, threads: int | None) -> None:
    """Turn a fastText classifier, a .bin or .ftz file, into a streamlr model that gives the same answers."""
    run = RunOptions(threads)
    refuse_overwriting([output], [path])
    with open_output(output, "model") as file:
        converting.convert(path, file, run.threads)
    common.tell(f"Converted {path} into {output}.")
