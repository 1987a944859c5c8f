"""The ``climop`` command: arguments, logs and exit codes.

Each module of `climop.cli.commands` holds one ``command``, a function or a `typer.Typer` group,
and imports its heavy libraries inside it, so that ``--help`` is quick.
"""

import importlib
import logging
import os
import pkgutil
import sys
from contextlib import redirect_stdout

import typer

from climop import ranks
from climop.cli import commands
from climop.errors import ClimopError


def build_app() -> typer.Typer:
    """Gather the commands into one application."""
    app = typer.Typer(
        help="Spherical neural operators for weather and climate.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command(module.name)(command)
    return app


class _Log(logging.Handler):
    """Write to whatever standard error is now, so that lines appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + self.format(record), file=sys.stderr)


def main(args: list[str] | None = None) -> None:
    """Run a command, and turn a user's mistake into one message and its exit code."""
    # Idle PyTorch threads spin for milliseconds by default, which on a busy machine makes a run
    # a hundred times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    log = logging.getLogger("climop")
    log.handlers = [_Log()]
    log.setLevel(logging.INFO if ranks.leading() else logging.ERROR)
    try:
        with redirect_stdout(sys.stdout if ranks.leading() else None):
            build_app()(args, prog_name="climop")
    except (ClimopError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", ClimopError.exit_code))
