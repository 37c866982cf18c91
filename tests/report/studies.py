import numpy as np
import pandas as pd

from tests.synthetic import sweep

HOSTILE = "=1+1</script><img src=x onerror=alert(1)>{{7*7}}\x1b[2J"


def study_table():
    """Finished runs, and one that is halfway and far past its best."""
    done = sweep(params=(1e7, 1e8, 1e9), unique=(1e8, 1e9, 1e10), epochs=(1, 4, 16, 64))
    live = sweep(params=[5e8], unique=[1e8], epochs=range(1, 31), noise=0.001)
    live = live.assign(run=HOSTILE, planned=6e9, schedule="constant", status="running")
    return pd.concat([done, live], ignore_index=True).assign(unit="tokens")


def tuned_table():
    """Each size, amount of data and length at two random rates and decays."""
    cells = sweep(params=(1e7, 3e7, 1e8), unique=(3e8, 1e9), epochs=(1, 4), noise=0.002)
    table, rng = pd.concat([cells, cells], ignore_index=True), np.random.default_rng(0)
    lr, decay = 10 ** rng.uniform(-3.5, -2, len(table)), 10 ** rng.uniform(-2, 0, len(table))
    table["loss"] *= np.exp(0.02 * np.log(lr / 2e-3) ** 2 + 0.004 * np.log(decay / 0.2) ** 2)
    names = [f"r{row}" for row in table.index]
    return table.assign(run=names, unit="tokens", **{"config.lr": lr, "config.weight_decay": decay})
