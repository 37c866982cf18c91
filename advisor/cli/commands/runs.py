"""advisor runs: list, exclude, include, relabel and export runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...data.display import Summary
from ...data.quantities import counted, format_quantity
from ...data.safe_text import to_csv
from ...errors import AdvisorError
from ..output import Json, note, print_json, show
from ..sources import Source, reads_runs

if TYPE_CHECKING:
    import pandas as pd

SHOWN = ("run", "params", "unique", "epochs", "points", "loss", "best_loss", "best_score", "status", "recipe")
# More settings than this would push each line past a wide terminal.
MOST_SETTINGS = 8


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
    from ...data.curves import CONFIG

    settings = _differing_settings(listing)
    shown = listing.filter([*SHOWN, *settings[:MOST_SETTINGS], "trunk", "excluded"])
    shown = shown.assign(**{c: shown[c].map(format_quantity) for c in ("params", "unique") if c in shown})
    header = [name if name[len(CONFIG) :] in shown else name.removeprefix(CONFIG) for name in shown.columns]
    if "best_score" in header and listing["score_name"].nunique() == 1:
        header[header.index("best_score")] = f"best_{listing['score_name'].dropna().iloc[0]}"
    unit = f", data in {source.settings.unit}" if source.settings.unit else ""
    rows = [dict(zip(header, row, strict=True)) for row in shown.itertuples(index=False)]
    show(Summary(f"{source.name}: {counted(len(listing), 'run')}{unit}", rows))
    if others := [name.removeprefix(CONFIG) for name in settings[MOST_SETTINGS:]]:
        note(f"The runs also differ in {', '.join(others)}; --json lists every setting.")


def _differing_settings(listing: pd.DataFrame) -> list[str]:
    """Those that a sweep usually varies come first, and last those that only some runs state."""
    from ...data.curves import CONFIG
    from ...store.lineage import DEFINING

    settings = listing.loc[:, listing.columns.str.startswith(CONFIG)]
    differing = [name for name in settings if settings[name].nunique(dropna=False) > 1]
    return sorted(
        map(str, differing), key=lambda x: (settings[x].nunique() < 2, x.removeprefix(CONFIG) not in DEFINING)
    )
