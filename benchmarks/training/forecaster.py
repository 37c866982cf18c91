"""Rebuild the curve forecaster's weights, and the record of what they were trained on.

The practice runs are trained once and kept under --practice, which takes some six minutes of one core.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch

from advisor.forecast.curve import network
from advisor.forecast.curve.features import FEATURES, HORIZONS, TRENDS
from advisor.forecast.curve.outlook import TARGETS

from .. import options
from . import corpus, examples, first_network, second_network

SHIPPED = Path(network.__file__).with_name("weights.npz")
PRACTICE = options.OUTPUT / "practice"


def train(studies) -> dict[str, np.ndarray]:
    first = first_network.train(first_network.rows_of(studies))
    weights = dict(first)
    for target in TARGETS:
        weights |= second_network.train(second_network.questions(studies, first, target), first, target)
    return weights


def save(weights: dict[str, np.ndarray], sources: list[dict], path: Path) -> None:
    np.savez_compressed(path, **weights)
    record = {
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "weights": sum(values.size for values in weights.values()),
        "trained_on": sources,
        "features": FEATURES,
        "trends": TRENDS,
        "horizons": HORIZONS.tolist(),
        **{name.lower(): getattr(network, name).tolist() for name in ("GAINS", "RISES", "TURNS")},
    }
    path.with_suffix(".json").write_text(json.dumps(record, indent=1) + "\n", "utf-8")


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--practice", type=Path, default=PRACTICE)
    parser.add_argument("--without", nargs="+", default=[], help="public files to leave out, by stem")
    parser.add_argument("--allow-partial", action="store_true", help="train though some data is missing")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    if arguments.without and arguments.out == SHIPPED and not arguments.allow_partial:
        parser.error("--without would replace the shipped weights with worse; give --out or --allow-partial")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    groups, sources = corpus.read(arguments.data, arguments.practice, partial=arguments.allow_partial)
    groups = [group for group in groups if not {group.source, group.name} & set(arguments.without)]
    sources = [x for x in sources if Path(x["name"]).name.partition(".")[0] not in arguments.without]
    save(train(examples.studies(groups)), sources, arguments.out)


if __name__ == "__main__":
    main()
