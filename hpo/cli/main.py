"""Read the arguments, run the command, and turn whatever goes wrong into one line."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from importlib import import_module
from typing import Annotated, Any

import typer

import hpo
from hpo.cli import options
from hpo.cli.terminal import complain
from hpo.store.passwords import without_password

INTERRUPTED = 130
COMMANDS = {
    options.Tune: "tune",
    options.Predict: "predict",
    options.Report: "report",
    options.Studies: "studies",
    options.Dashboard: "dashboard",
    options.Compare: "compare",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hpo {hpo.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """From a table to a chosen, checked and saved model."""


def _parse(arguments: Sequence[str]) -> Any:
    """One of the options classes, or an exit status if there is nothing to run."""
    # Rich would double the time that --help takes.
    app = typer.Typer(callback=_root, add_completion=False, rich_markup_mode=None)
    for command, name in COMMANDS.items():
        app.command(name, short_help=f"{str(command.__doc__).partition('.')[0]}.")(command)
    return typer.main.get_command(app).main(
        [*arguments] or ["--help"], "hpo", standalone_mode=False
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status: 1 for an error, 2 for wrong usage, 130 after Ctrl-C."""
    owns_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with _surroundings(arguments):
            chosen = _parse(arguments)
            if type(chosen) not in COMMANDS:
                return int(chosen or 0)
            copy_context().run(_run, COMMANDS[type(chosen)], chosen, owns_process)
    except KeyboardInterrupt:
        complain("hpo", "interrupted.")
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("HPO_DEBUG"):
            raise
        complain("error", _masked(_describe(error), arguments))
        return int(getattr(error, "exit_code", 1))
    return 0


def _run(name: str, chosen: Any, owns_process: bool) -> None:
    """The libraries are imported only here, so that --help is quick."""
    from hpo.data.messages import on_command_line
    from hpo.workers.imports import uncollected

    on_command_line.set(True)
    with uncollected() if owns_process else nullcontext():
        command = getattr(import_module(f"hpo.cli.{name}"), name)
    command(chosen)


@contextmanager
def _surroundings(arguments: Sequence[str]) -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log in an 8-bit encoding cannot hold every column name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Job schedulers and containers stop a program with SIGTERM.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(
                "warning", _masked(_without_traceback(str(message)), arguments)
            )
            yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _describe(error: Exception) -> str:
    if hasattr(error, "format_message"):
        return f"{error.format_message()} See hpo --help."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError | ImportError | RuntimeError):
        return _without_traceback(str(error))
    return f"{error!r:.300}. Set HPO_DEBUG=1 to see where."


def _without_traceback(text: str) -> str:
    """A trial's error ends with that of its worker."""
    return text.partition('\n  File "')[0]


def _masked(text: str, arguments: Sequence[str]) -> str:
    """A message about a misplaced URL quotes it."""
    for argument in (*arguments, os.environ.get("HPO_STORE", "")):
        url = argument.partition("=")[2] if argument.startswith("--") else argument
        if (public := without_password(url)) != url:
            # Read as a path, a URL loses one of its two slashes.
            for spelling in (url, repr(url)[1:-1], url.replace("//", "/")):
                text = text.replace(spelling, public)
    return text
