"""Train the committed sweeps again. Losses differ in their last digits from one machine to another."""

import argparse

import torch

from . import tables
from .training import SWEEPS, TUNING, train_sweep

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("names", nargs="+", choices=SWEEPS)
    torch.set_num_threads(1)
    for name in arguments.parse_args().names:
        folder = tables.TUNING if name in TUNING else tables.HELD_OUT
        train_sweep(name).to_csv(folder / f"{name}.csv.gz", index=False, float_format="%.6g")
        print(name, flush=True)
