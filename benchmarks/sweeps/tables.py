"""The sweeps as committed, and the public curves of error against data. Reading them needs no torch."""

from pathlib import Path

import pandas as pd

from advisor.data.arrays import Points

TUNING, HELD_OUT = (Path(__file__).parent / name for name in ("tuning", "held_out"))
# Curves of the M4 benchmark whose names start so are only ever scored.
HELD_OUT_CURVES = ("bird", "cal_25")
# So are these makers' pretrained models, and these mixtures.
HELD_OUT_MODELS = ("flan|facebook/", "flan|microsoft/")
HELD_OUT_MIXTURES = ("marin_wikipedia", "marin_starcoder_210m")


def files_in(folder: Path) -> dict[str, Path]:
    return {file.name.removesuffix(".csv.gz"): file for file in sorted(folder.glob("*.csv.gz"))}


def read_sweeps(folder: Path) -> dict[str, pd.DataFrame]:
    return {name: pd.read_csv(file) for name, file in files_in(folder).items()}


def planned_epochs(curves: pd.DataFrame) -> pd.Series:
    return (curves.planned / curves.unique).round()


def end_points(curves: pd.DataFrame) -> pd.DataFrame:
    """One row a finished run, and where the rate ignores the plan a ladder of checkpoints too."""
    open_ended = curves.schedule.isin(["constant", "plateau"]) if "schedule" in curves else False
    rung = (curves.seen / curves.unique).isin([1, 2, 4, 8, 16, 32])
    grid = curves[(curves.seen == curves.groupby("run").seen.transform("max")) | (rung & open_ended)]
    grid = grid.assign(run=grid.run + "@" + grid.seen.astype(str)).reset_index(drop=True)
    return grid.filter(["run", "params", "unique", "seen", "loss", "classes"])


def data_curves(data: Path, held_out: bool) -> dict[str, pd.DataFrame]:
    """M4's curves, each as single-epoch runs of one size, which the file does not state."""
    table = pd.read_csv(data / "more_data" / "m4.csv.gz").assign(params=1e7, unique=lambda x: x.seen)
    return {
        name: rows for name, rows in table.groupby("curve") if name.startswith(HELD_OUT_CURVES) == held_out
    }


def fine_tunes(data: Path, held_out: bool) -> dict[str, pd.DataFrame]:
    """Each pretrained model's runs, by rising data."""
    table = pd.read_csv(data / "large" / "finetune_sizes.csv.gz").sort_values("seen")
    curves = {name: rows.drop(columns="curve") for name, rows in table.groupby("curve")}
    return {name: rows for name, rows in curves.items() if name.startswith(HELD_OUT_MODELS) == held_out}


def mixtures(data: Path, held_out: bool) -> dict[str, pd.DataFrame]:
    files = {file.name.partition(".")[0]: file for file in sorted((data / "mixtures").glob("*.csv*"))}
    return {name: pd.read_csv(x) for name, x in files.items() if (name in HELD_OUT_MIXTURES) == held_out}


def mixture_points(table: pd.DataFrame) -> Points:
    names = [column.removeprefix("weight.") for column in table.filter(like="weight.")]
    sources = {name: (table[f"unique.{name}"], table[f"weight.{name}"]) for name in names}
    return Points.of(table.params, None, table.seen, sources)
