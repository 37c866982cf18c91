"""advisor runs: list, exclude, include, relabel and export runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...data.quantities import format_quantity
from ...data.safe_text import to_csv
from ...errors import AdvisorError
from ..output import Json, note, print_json, print_table
from ..sources import Source, reads_runs

if TYPE_CHECKING:
    import pandas as pd

SHOWN = ("run", "params", "unique", "epochs", "points", "loss", "best_loss", "status", "recipe", "excluded")


def _runs_option(purpose: str) -> Any:
    return typer.Option(metavar="RUN", help=f"{purpose} By name or id; repeat it for several.")


@reads_runs
def runs(
    source: Source,
    exclude: Annotated[list[str] | None, _runs_option("Keep a run out of fits.")] = None,
    reason: Annotated[str | None, typer.Option(help="With --exclude: why.")] = None,
    include: Annotated[list[str] | None, _runs_option("Bring an excluded run back.")] = None,
    relabel: Annotated[list[str] | None, _runs_option("Give a run --recipe or --name.")] = None,
    recipe: Annotated[str | None, typer.Option(help="With --relabel: the new recipe.")] = None,
    name: Annotated[str | None, typer.Option(help="With --relabel: the new name.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the rows that fits use to this new file.")] = None,
    as_json: Json = False,
) -> None:
    """List the runs; exclude, include, relabel or export them."""
    if sum(map(bool, (exclude, include, relabel, csv))) > 1:
        raise AdvisorError("give one of --exclude, --include, --relabel and --csv at a time")
    if (reason and not exclude) or ((recipe or name) and not relabel):
        raise AdvisorError("--reason goes with --exclude RUN; --recipe and --name go with --relabel RUN")
    if exclude or include or relabel:
        if source.study is None:
            raise AdvisorError("a file's runs cannot be changed; bring them into a store with advisor import")
        if exclude:
            source.study.exclude(*exclude, reason=reason)
        elif include:
            source.study.include(*include)
        elif relabel:
            source.study.relabel(*relabel, recipe=recipe, name=name)
    if csv:
        _export(source.table, csv)
    if as_json:
        print_json(_listing(source))
    elif not csv:
        _show(_listing(source), source)


def _listing(source: Source) -> pd.DataFrame:
    from ...store.adding import preview_runs

    return source.study.runs() if source.study else preview_runs(source.table, source.settings)


def _export(table: pd.DataFrame, path: Path) -> None:
    if path.exists():
        raise AdvisorError(f"{path} exists; remove it, or name another file")
    path.write_text(to_csv(table), encoding="utf-8", newline="")
    note(f"Wrote {len(table):,} rows to {path}")


def _show(listing: pd.DataFrame, source: Source) -> None:
    shown = listing[[column for column in SHOWN if column in listing]].dropna(axis=1, how="all")
    shown = shown.assign(**{c: shown[c].map(format_quantity) for c in ("params", "unique") if c in shown})
    unit = f", data in {source.settings.unit}" if source.settings.unit else ""
    title = f"{source.name}: {len(listing):,} run{'' if len(listing) == 1 else 's'}{unit}"
    print_table(list(shown.columns), shown.itertuples(index=False), title)


def register(app: typer.Typer) -> None:
    app.command()(runs)
