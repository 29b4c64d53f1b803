"""The one place where errors and signals become messages and exit codes."""

import atexit
import gc
import os
import signal
import sys
from typing import NoReturn

import click

from streamlr.errors import StreamlrError, describe
from streamlr.system import progress
from streamlr.system.outputs import discard_output
lazy from streamlr.cli.sections import in_sections

INTERRUPTED = 130

# streamlr has threads of its own. Those of NumPy's BLAS would only cost start-up time and address space.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def complain(error: BaseException) -> None:
    click.echo(f"streamlr: {describe(error)}", err=True)


def _status(command: click.Command, name: str) -> int:
    try:
        status = command.main(prog_name=name, standalone_mode=False)
        if sys.stdout:
            sys.stdout.flush()
        return status or 0
    except SystemExit as request:  # as after shell completion
        return int(request.code or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except KeyboardInterrupt, click.Abort:
        click.echo("streamlr: interrupted", err=True)
        return INTERRUPTED
    except _ClosedPipeError:
        return 0
    except (StreamlrError, OSError, MemoryError) as error:
        complain(error)
        return error.exit_code if isinstance(error, StreamlrError) else 1


class _ClosedPipeError(Exception):
    """The reader has gone, as `head` does. It stands in for the error that click would turn into exit code 1."""


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [one for one in self.get_params(ctx) if isinstance(one, click.Option)]
        for title, own in in_sections(options).items():
            with formatter.section(title):
                formatter.write_dl([record for one in own if (record := one.get_help_record(ctx))])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise _ClosedPipeError from None
        except KeyboardInterrupt:
            raise click.Abort from None


def _occupy_closed_descriptors() -> None:
    """Or the next file to be opened would become a standard stream. Reading or writing them still fails."""
    for descriptor, useless_mode in ((0, os.O_WRONLY), (1, os.O_RDONLY), (2, os.O_RDONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, useless_mode)  # which takes the lowest free number


def run(command: click.Command, name: str) -> NoReturn:
    _occupy_closed_descriptors()
    status = 1
    # Registered first, it runs last. Taking the interpreter apart would be a tenth of a short run.
    atexit.register(lambda: os._exit(status))
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores SIGHUP, and that must stay so
            signal.signal(number, signal.default_int_handler)
    if sys.stderr and sys.stderr.isatty():
        progress.enable()
    status = _status(command, name)
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:  # or Python would report it again on its way out
        discard_output(1)
    sys.exit(status)
