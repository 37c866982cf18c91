"""The entry point: gathers the commands and turns bad input into one line and exit status 2."""

import atexit
import gc
import sys

import typer

from ..data.display import in_options
from ..errors import AdvisorError
from .commands.compare import compare
from .commands.copy import copy
from .commands.demo import demo
from .commands.fit import fit
from .commands.import_ import import_
from .commands.plan import plan
from .commands.predict import predict
from .commands.recommend import recommend
from .commands.replay import replay
from .commands.report import report
from .commands.runs import runs
from .commands.study import study
from .output import note

# In the order of --help.
COMMANDS = (demo, import_, runs, study, fit, predict, recommend, plan, compare, replay, report, copy)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Fit data-constrained scaling laws to your runs, and learn what to train next.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in COMMANDS:
        app.command(command.__name__.rstrip("_"))(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        # Searching the libraries' objects for cycles, while they load and again at exit, takes 0.3 s.
        gc.set_threshold(400_000)
        atexit.register(gc.freeze)
    app = build_app()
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


def _options_of(app: typer.Typer, name: str) -> set[str]:
    command = typer.main.get_group(app).commands.get(name)
    return {option for parameter in command.params for option in parameter.opts} if command else set()
