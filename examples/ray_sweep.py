"""A sweep on a local Ray cluster: two trials at a time, of which the first is killed.

pip install 'scaling-advisor[ray]'
python examples/ray_sweep.py [STORE] [RUNS]
"""

import os
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import Callback, Trainer

import advisor
from advisor.demo.model import CharModel
from advisor.demo.text import CLASSES, count_tokens, loaders

# Ray reads these as it is imported. The first keeps a cluster on loopback, on Linux too.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
# Under a searcher, Ray starts one trial at a time, which takes longer than these small runs do.
os.environ.update(TUNE_MAX_PENDING_TRIALS_PG="2")

import ray
from ray import tune

from advisor.ray import AdvisorSearch


class Report(Callback):
    """Tells Ray each validation's loss, for its scheduler. The first trial to get here dies instead."""

    def __init__(self, killed: Path) -> None:
        self.killed = killed

    def on_validation_end(self, trainer, module):
        with suppress(FileExistsError):
            self.killed.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        tune.report({"val_loss": trainer.callback_metrics["val_loss"].item()})


def train(config: dict, study: advisor.Study, killed: Path) -> None:
    trainer = Trainer(
        max_steps=config["max_steps"],
        callbacks=[
            ScalingAdvisor(study.store, study.name, count=count_tokens, unit="tokens"),
            Report(killed),
        ],
        accelerator="cpu",
        logger=False,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(CharModel(config["width"], schedule="cosine"), *loaders(config["unique"]))


@contextmanager
def local_cluster():
    """Two CPUs, and a folder for Ray's own results. On a real cluster, call `ray.init()` instead."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file in its home, Ray asks the clouds' metadata servers where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        with patch.dict(os.environ, HOME=home):
            ray.init(
                "local",
                num_cpus=2,
                num_gpus=0,
                include_dashboard=False,
                log_to_driver=False,
                object_store_memory=10**8,
            )
        try:
            yield Path(home)
        finally:
            ray.shutdown()


def main(store: str = "advisor_runs", runs: str = "8") -> None:
    study = advisor.Study(store, "characters-ray")
    sizes = advisor.sizes_of(CharModel, width=[16, 32, 64, 128, 256, 512, 1024])
    study.configure(unit="tokens", classes=CLASSES, target_unique=65536, target_compute=5e11, sizes=sizes)
    search = AdvisorSearch(study, 1e11, max_runs=int(runs), batch_size=256, subsets=[4096, 16384, 65536])
    with local_cluster() as folder:
        tune.Tuner(
            tune.with_parameters(search.trainable(train), study=study, killed=folder / "killed"),
            tune_config=tune.TuneConfig(search_alg=search, num_samples=-1),
            run_config=tune.RunConfig(storage_path=str(folder), verbose=0),
        ).fit()
    print(study.runs()[["params", "unique", "epochs", "status"]].to_string(index=False))
    print(study.recommend())


if __name__ == "__main__":
    main(*sys.argv[1:])
