"""What the commands share: options made from the option classes, and ways to print."""

import json
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import Field, fields
from typing import Any
lazy import logging

import click

from streamlr.cli.running import Command
from streamlr.commands import options_of
from streamlr.option_values import names, thresholds
from streamlr.options import Options, flag, help_of
from streamlr.system import progress

Decorator = Callable[[Any], Any]


class _Name(click.types.StringParamType):
    """In the environment it is one value, whatever spaces it has."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]


NAME = _Name()


def command(*examples: str) -> Decorator:
    return click.command(cls=Command, epilog="\b\nExample:\n" + "\n".join(f"  {example}" for example in examples))


def option(*declarations: str, **settings: Any) -> Decorator:
    """A click option that the environment can set too."""
    name = next(declaration for declaration in declarations if declaration.startswith("--")).partition("/")[0]
    return click.option(*declarations, envvar="STREAMLR" + name[1:].upper().replace("-", "_"), **settings)


def _click_option(entry: Field[Any]) -> Decorator:
    """One that is not given arrives as None, so that its class supplies the default."""
    kind = entry.metadata["kind"]
    metavar = entry.metadata["metavar"]
    name = flag(entry.name)
    settings: dict[str, Any] = {"help": help_of(entry), "metavar": metavar, "default": None}
    if kind is bool:
        name += "" if entry.default is False else f"/--no-{name[2:]}"
        settings["is_flag"] = True
    elif kind in (names, thresholds):
        settings |= {"multiple": True, "default": (), "type": NAME}
    elif isinstance(kind, tuple):
        settings["type"] = click.Choice(kind)
    elif metavar in ("FILE", "DIR", "V", "MODEL"):
        settings["type"] = PATH
    else:
        settings["type"] = kind if kind in (int, float) else str
    return option(name, **settings)


def _with_options(entries: Iterable[Field[Any]]) -> Decorator:
    def decorate(function: Any) -> Any:
        for entry in reversed(list(entries)):
            function = _click_option(entry)(function)
        return function

    return decorate


def options_from(*classes: type[Options], without: Collection[str] = ()) -> Decorator:
    return _with_options(entry for cls in classes for entry in fields(cls) if entry.name not in without)


def options_for(command: str) -> Decorator:
    return _with_options(options_of(command))


def _set_quiet(ctx: click.Context, _: click.Parameter, is_quiet: bool) -> None:
    ctx.meta["quiet"] = is_quiet
    if is_quiet:
        logging.getLogger("streamlr").setLevel(logging.ERROR)
        progress.disable()


PATH = click.Path(readable=False)  # a missing file is bad data, not wrong usage, so click must not check
inputs = click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
model_argument = click.argument("model_path", type=PATH, metavar="MODEL")
json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")
quiet_option = option("-q", "--quiet", is_flag=True, expose_value=False, callback=_set_quiet, help="Print only errors.")
moved_index_option = option(
    "--vectors", type=PATH, metavar="V", help="The model's index, if it refers to one that moved."
)
moved_encoder_option = option("--encoder", metavar="NAME", help="The model's encoder, if its folder has moved.")


def tell(message: str) -> None:
    """Say something to a person. With no terminal there is none, and cron would mail it."""
    if sys.stderr and sys.stderr.isatty() and not click.get_current_context().meta.get("quiet"):
        click.echo(message, err=True)


def show(result: Any, as_json: bool, as_text: Callable[[Any], str] = str) -> None:
    text = json.dumps(result, indent=2) if as_json else as_text(result)
    click.echo(text.encode(errors="backslashreplace"))
