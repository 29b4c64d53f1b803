"""Write docs/reference.md and streamlr/keywords.py from the program: python -m tests.reference."""

import inspect
import re
from collections import defaultdict

import click

from streamlr.cli.app import app
from streamlr.commands import COMMANDS, options_of
from streamlr.public import keyword_type
from tests.support import ROOT


def commands():
    return {name: app.get_command(None, name) for name in app.list_commands(None)}


def _table(options, context):
    rows = (option.get_help_record(context) for option in options)
    lines = [f"| `{name.replace('|', chr(92) + '|')}` | {text} |" for name, text in rows]
    return ["| Option | Meaning |", "| --- | --- |", *lines, ""] if lines else []


def reference():
    context, users, options = click.Context(app), defaultdict(list), {}
    for name, command in commands().items():
        for option in command.params:
            if isinstance(option, click.Option):
                users[option.get_help_record(context)].append(name)
                options[option.get_help_record(context)] = option
    lines = [
        "# Command reference",
        "",
        "`python -m tests.reference` writes this page from the program. Every option can also come from the",
        "environment: `--temp-dir` as `STREAMLR_TEMP_DIR`. In Python, an option has its name with underscores.",
        "",
    ]
    for name, command in commands().items():
        usage = " ".join(["streamlr", name, *command.collect_usage_pieces(context)])
        lines += [f"## {name}", "", f"`{usage}`", "", command.help, ""]
        lines += _table([options[key] for key in users if users[key] == [name]], context)
    for group in dict.fromkeys(tuple(names) for names in users.values() if len(names) > 1):
        lines += [f"## Options of {', '.join(group)}", ""]
        lines += _table([options[key] for key in users if tuple(users[key]) == group], context)
    return "\n".join(lines)


def keywords():
    lines = [
        '"""The options of each command, for type checkers. `python -m tests.reference` writes this."""',
        "",
        "import os",
        "from collections.abc import Mapping, Sequence",
        "from typing import Any, Literal, TypedDict",
    ]
    groups, bases = {}, defaultdict(list)
    users = {
        entry: tuple(name for name in COMMANDS if entry in options_of(name))
        for name in COMMANDS
        for entry in options_of(name)
    }
    for entry, names in users.items():
        groups.setdefault(names, []).append(entry)
    for number, (names, entries) in enumerate(groups.items()):
        lines += ["", "", f"class _Group{number}(TypedDict, total=False):"]
        for entry in entries:
            kind = entry.metadata["kind"]
            hint = f"Literal{list(kind)}" if isinstance(kind, tuple) else inspect.formatannotation(keyword_type(entry))
            lines.append(f"    {entry.name}: {re.sub('collections.abc.|typing.', '', hint)} | None".replace("'", '"'))
        for name in names:
            bases[name].append(f"_Group{number}")
    for name in COMMANDS:
        lines += ["", "", f"class {name.capitalize()}({', '.join(bases[name])}):", "    pass"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(reference())
    (ROOT / "streamlr/keywords.py").write_text(keywords())
