"""The `credibly` command: arguments in, text out. Numerical libraries load only when needed."""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from credibly import __version__
from credibly.cli.fit_command import fit
from credibly.cli.predict_command import predict
from credibly.cli.question_commands import bayes_factor, mediation, power
from credibly.errors import CrediblyError

# The last two are the usual statuses for a program's own fault, and for a reader that has left.
BAD_INPUT, CRASH, CLOSED_PIPE = 2, 70, 141
_OBJECTS_PER_COLLECTION = 200_000

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"credibly {__version__}")
        raise typer.Exit


@app.callback()
def _credibly(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fit, check and compare Bayesian regressions."""


@contextmanager
def _exit_status(predicting: bool = False) -> Iterator[None]:
    """Set a command's exit status. Typer itself turns an EOFError or a closed pipe into 1."""
    try:
        yield
        sys.stdout.flush()
    except CrediblyError as error:
        from credibly.cli.messages import error_for_command
        from credibly.display import message_to_text

        message = error_for_command(str(error), predicting)
        print(message_to_text(f"Error: {message}"), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except typer.BadParameter:
        raise
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(CLOSED_PIPE)
    except Exception:
        traceback.print_exc()
        print("credibly did not expect this. Please report it, with the above.", file=sys.stderr)
        sys.exit(CRASH)


app.command()(_exit_status()(fit))
app.command()(_exit_status(predicting=True)(predict))
for _command in (power, bayes_factor, mediation):
    app.command()(_exit_status()(_command))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and figures make many objects and little garbage. At Python's own rate, looking for it
    # would take a tenth of the command's time, and more at its exit.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    # On Windows, typer would expand a formula's $x, and match --missing ? to the names of files.
    app(prog_name="credibly", windows_expand_args=False)
