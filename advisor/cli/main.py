"""The entry point: gathers the commands and turns bad input into one line and exit status 2."""

import atexit
import gc
import sys
from importlib import import_module

import typer

from ..data.display import in_options
from ..errors import AdvisorError
from .output import note

# Modules of .commands, each with a function of its own name, in the order of --help.
COMMANDS = (
    "demo",
    "import_",
    "runs",
    "study",
    "fit",
    "predict",
    "recommend",
    "plan",
    "compare",
    "replay",
    "report",
    "copy",
)


def build_app(asked: str | None = None) -> typer.Typer:
    """With only the command that is asked for, if there is one, since each takes time to load."""
    app = typer.Typer(
        help="Fit data-constrained scaling laws to your runs, and learn what to train next.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)  # or a lone command would not be called by its name
    for name in [name for name in COMMANDS if name.rstrip("_") == asked] or COMMANDS:
        app.command(name.rstrip("_"))(getattr(import_module(f".commands.{name}", __package__), name))
    return app


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        _tune_process()
    app = build_app(next(iter(arguments), None))
    try:
        sys.exit(app(arguments or ["--help"], prog_name="advisor", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
        note(f"advisor: {message}{'' if message.endswith(('.', '?')) else '.'} See --help.")
    except AdvisorError as error:
        note(f"advisor: {in_options(str(error), _options_of(app, arguments[0]))}")
    except OSError as error:
        note(f"advisor: {error.filename}: {error.strerror}" if error.filename else f"advisor: {error}")
    sys.exit(2)


def _tune_process() -> None:
    """For a process that is ours alone, and short."""
    # Searching the libraries' objects for cycles, while they load and again at exit, took 0.3 s.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    # Once a block this large has been freed, glibc reuses the memory of smaller ones. Until then it hands
    # each temporary array back to the system, which was a quarter of a first fit's time.
    bytes(8_000_000)


def _options_of(app: typer.Typer, name: str) -> set[str]:
    command = typer.main.get_group(app).commands.get(name)
    return {option for parameter in command.params for option in parameter.opts} if command else set()
