"""The runs that the curve forecaster is trained on, and where they came from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from advisor.data.curves import Curve, split_curves

from .practice_runs import trained
from .pretraining_runs import pretraining
from .simulated_runs import simulated

FOLDS = 4
PRACTICE_SEEDS, SLOW_SEEDS, SIMULATED_SEEDS = range(77), range(100, 114), range(800)
HOT_SEEDS, PRETRAINING_SEEDS = range(800, 960), range(240)
OURS = ("trained for this project", "this project's")
UNSTATED = "none stated"
# Each public file's source and licence.
PUBLIC = {
    "lone/detectors.csv.gz": (
        "kazhili8/predict_yolo_batch_size, oyjuffer/mt2024-YOLOv8-ensemble, aguaitajimenez/ForeHelm",
        "not recorded",
    ),
    "lone/everyday.csv.gz": OURS,
    "lone/finetunes.csv.gz": ("Hugging Face model cards, collected in Wenxin-Jiang/CS577-NLP", UNSTATED),
    "lone/small_mlps.csv.gz": ("asgaardlab/OverfitGuard", UNSTATED),
    "lone/tabular.csv.gz": ("LCBench, Zimmer et al. 2021, via jandylin/Latent-Kronecker-GPs", "Apache-2.0"),
    "curves/cnn_cifar100.csv": ("Juan Antonio Ruiz, jantonioruiz/Deep-Double-Descent", "MIT"),
    "curves/datablations_c4.csv": ("Muennighoff et al., collected by Choshen et al., IBM/ColPret", "MIT"),
    "curves/fashion_constant.csv": OURS,
    "curves/inpaint_mse.csv": OURS,
    "curves/kjv_cosine.csv": OURS,
    "curves/shakespeare.csv": ("Houcineaberhache/nanoGPT-Scaling-Laws", "MIT"),
    "curves/slowrun.csv": ("bentherien/muloco-slowrun-analysis", UNSTATED),
    "large/olmo_ladder.csv.gz": ("Bhagia et al. 2024, allenai/OLMo-ladder", "Apache-2.0"),
    "large/schedules_124m.csv.gz": ("Schaipp et al. 2025, fabian-sp/lr-scheduling", "MIT"),
    "more_curves/multipower_schedules.csv": ("Luo et al. 2025, thu-yao-01-luo/MultiPowerLaw", "MIT"),
}


@dataclass(frozen=True)
class Group:
    """One person's, task's or sweep's runs, which stay on one side of any split."""

    source: str
    name: str
    fold: int | None
    curves: list[Curve]


def groups_of(source: str, table: pd.DataFrame, *, folded: bool = False) -> list[Group]:
    """Folds take the groups in turn, from the largest down."""
    names, members = dict(zip(table.run.astype(str), table.group, strict=True)), {}
    for curve in split_curves(table.drop(columns="recipe", errors="ignore")):
        if len(curve.seen) >= 2 and (np.isfinite(curve.loss) & (curve.loss > 0)).all():
            members.setdefault(names[curve.run], []).append(curve)
    ranked = sorted(members, key=lambda name: (-len(members[name]), name))
    folds = {name: (rank + 2) % FOLDS if folded else None for rank, name in enumerate(ranked)}
    return [Group(source, name, folds[name], curves) for name, curves in members.items()]


def read(data: Path, practice: Path, *, partial: bool = False) -> tuple[list[Group], list[dict]]:
    """The groups, and a record of each source. Practice runs are trained once and kept under `practice`."""
    if (missing := [name for name in PUBLIC if not (data / name).exists()]) and not partial:
        raise SystemExit(
            f"{data} lacks {', '.join(missing)}. The shipped weights need them, and would be worse "
            "without them. Give their folder as --data, or pass --allow-partial to train on what there is."
        )
    groups, records = [], []

    def add(source: str, name: str, table: pd.DataFrame, origin: tuple[str, str], content: bytes) -> None:
        groups.extend(groups_of(source, table, folded=name.startswith("lone/")))
        facts = {
            "runs": table.run.nunique(),
            "rows": len(table),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        records.append({"name": name, "source": origin[0], "licence": origin[1]} | facts)

    for name in (name for name in PUBLIC if name not in missing):
        folder, stem = name.partition(".")[0].split("/")
        table = pd.read_csv(data / name)
        table = table if folder == "lone" else table.assign(group=stem)
        source = {"lone": stem, "more_curves": "large"}.get(folder, folder)
        add(source, name, table, PUBLIC[name], (data / name).read_bytes())
    practice.mkdir(parents=True, exist_ok=True)
    paths = {seed: practice / f"{seed:03}.parquet" for seed in (*PRACTICE_SEEDS, *SLOW_SEEDS)}
    for seed, path in paths.items():
        if not path.exists():
            trained(seed, slow=seed in SLOW_SEEDS).to_parquet(path)
    made = {
        "practice": pd.concat(map(pd.read_parquet, paths.values())),
        "simulated": pd.concat(
            [simulated(seed, late_decay=seed % 4 == 0) for seed in SIMULATED_SEEDS]
            + [simulated(seed, hot=True) for seed in HOT_SEEDS]
        ),
        "pretraining": pd.concat(map(pretraining, PRETRAINING_SEEDS)),
    }
    for source, table in made.items():
        origin = (f"benchmarks/training/{source}_runs.py", OURS[1])
        add(source, source, table, origin, table.loss.to_numpy().tobytes())
    return groups, records
