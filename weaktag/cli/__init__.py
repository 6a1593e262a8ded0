"""The `weaktag` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import weaktag
from weaktag.cli import commands, services
from weaktag.cli.flags import Command
from weaktag.cli.tables import printable
from weaktag.errors import WeaktagError

_INTERRUPTED = 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    *(commands.train, commands.tag, commands.sweep, commands.label, commands.score, commands.convert),
    *(commands.review, commands.audit, commands.compare, commands.export, commands.table, commands.leaderboard),
    *(commands.serve, services.ui, services.head, commands.check),
):
    app.command(cls=Command)(command)
app.add_typer(services.store, name="store")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"weaktag {weaktag.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train named-entity taggers without a fully labelled corpus."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar replaces sys.stderr while it is shown.
        print("Warning: " * (record.levelno >= logging.WARNING) + printable(record.getMessage()), file=sys.stderr)


def quieten_libraries() -> None:
    """Through the environment, so that Ray's workers are quiet too, and a user can ask for more."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit with its status."""
    quieten_libraries()
    logger, notices = logging.getLogger("weaktag"), _Notices()
    level = logger.level
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="weaktag")
    except SystemExit as ended:
        if ended.code == _INTERRUPTED:
            print("\nInterrupted. Finished fits are kept, so a command that trains will resume.", file=sys.stderr)
        raise
    except WeaktagError as error:
        _fail(str(error))
    except OSError as error:
        if error.strerror is None:
            raise
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    finally:
        logger.removeHandler(notices)
        logger.setLevel(level)


def _fail(message: str) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(1)
