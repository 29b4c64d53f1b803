"""relabel."""

import click

from streamlr.cli import common
from streamlr.cli.common import PATH, command, option
from streamlr.errors import OptionError
from streamlr.model.loading import open_sections, read_model
from streamlr.model.relabelling import relabelled
from streamlr.option_values import pairs
from streamlr.system.outputs import open_output


@command("streamlr relabel reviews.model positive=liked,negative=disliked -o renamed.model")
@common.model_argument
@click.argument("changes", metavar="MAP")
@option("-o", "--output", required=True, type=PATH, metavar="MODEL", help="Where to save the model.")
@common.quiet_option
def relabel(model_path: str, changes: str, output: str) -> None:
    """Rename a model's labels (old=new) or retire them (old=). MAP joins such changes by commas. Other labels stay."""
    try:
        wanted = pairs(changes)
    except ValueError:
        raise OptionError("write the map as old=new,retired=") from None
    data = relabelled(read_model(open_sections(model_path)), wanted)
    with open_output(output, "model") as file:
        data.write(file)
    common.tell(f"Saved {output}, with {len(data.head.labels):,} labels.")
