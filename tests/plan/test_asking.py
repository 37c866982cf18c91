import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from advisor import AdvisorError, Study
from tests.synthetic import true_loss

ONE_RUN = {"subsets": ["100M"], "epochs": [2], "sizes": ["10M"]}


@pytest.fixture(params=["folder", "sqlite"])
def study(request, tmp_path):
    study = Study(
        tmp_path / "store" if request.param == "folder" else f"sqlite:///{tmp_path}/runs.db", "sweep"
    )
    study.configure(unit="tokens", target_unique="1B", target_compute=1e20, sizes={"s": "10M", "m": "80M"})
    return study


def record(study, run, name, status="finished", share=1.0):
    loss = float(true_loss("penalty2", run.params, run.unique, run.seen))
    row = {"run": name, "params": run.params, "unique": run.unique, "seen": share * run.seen, "loss": loss}
    study.add(pd.DataFrame([row | {"planned": run.seen, "status": status}]))


def test_parallel_workers_get_distinct_runs_within_one_budget(study):
    def work(_):
        own = Study(study.store.location, "sweep")
        return list(iter(lambda: own.ask(3e16), None))

    with ThreadPoolExecutor(4) as pool:
        runs = [run for claimed in pool.map(work, range(4)) for run in claimed]
    assert len({(run.params, run.unique, run.seen) for run in runs}) == len(runs) > 4
    assert sum(run.cost for run in runs) <= 3e16


def test_a_sweep_ends_at_its_cap_and_counts_each_run_once(study, caplog):
    caplog.set_level("INFO", "advisor")
    names = []
    while run := study.ask(1e19, max_runs=7):
        with run:
            names.append(f"run{len(names)}")
            record(study, run, names[-1])
    assert len(names) == len(study.table().drop_duplicates(["params", "unique", "seen"])) == 7
    assert "max_runs=7" in caplog.text
    assert study.ask(1e6) is None and "budget buys no further run" in caplog.text


def test_a_claim_waits_in_the_queue_then_expires(study):
    queued = study.ask(**ONE_RUN)
    assert study.store.leases("sweep")[0].seconds_left > 24 * 3600
    assert study.ask(**ONE_RUN) is None
    queued.release()
    assert study.ask(**ONE_RUN, wait=0.05)
    time.sleep(0.1)
    assert study.ask(**ONE_RUN)


def test_an_error_frees_the_run(study):
    with pytest.raises(ZeroDivisionError), study.ask(**ONE_RUN):
        raise ZeroDivisionError
    assert study.ask(**ONE_RUN)


def test_a_failed_run_is_handed_out_once_more(study):
    for attempt in range(2):
        record(study, study.ask(**ONE_RUN), f"crash{attempt}", "failed", share=0.1)
    assert study.ask(**ONE_RUN) is None


def test_a_killed_workers_claim_expires(tmp_path):
    study = Study(tmp_path / "store", "sweep")
    study.configure(target_unique="1B", target_compute=1e20)
    script = f"""
import advisor, sys
with advisor.Study({study.store.location!r}, "sweep").ask(heartbeat=1.5, **{ONE_RUN}):
    print("training", flush=True)
    sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as worker:
        assert worker.stdout.readline() == b"training\n"
        time.sleep(2)
        assert study.ask(**ONE_RUN) is None
        worker.send_signal(signal.SIGKILL)
    time.sleep(1.6)
    assert study.ask(**ONE_RUN)


def test_a_budget_that_buys_nothing_is_an_error(study):
    with pytest.raises(AdvisorError, match="no candidate fits"):
        study.ask(1e6)


def test_the_example_trains_a_sweep_with_two_workers(tmp_path):
    Study(tmp_path / "store", "characters").configure(flops_factor=6)
    example = Path(__file__).parents[2] / "examples/ask_sweep.py"
    done = subprocess.run(
        [sys.executable, example, "store", "2e9"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    runs = Study(tmp_path / "store").runs()
    # The plan keeps room for six, and workers that claim at the same moment can cost it one.
    assert set(runs.status) == {"finished"} and len(runs) >= 5
    assert not runs.duplicated(["params", "unique", "seen"]).any()
    assert (6 * runs.params * runs.seen).sum() <= 2e9
    assert done.stdout.splitlines()[-1].startswith("Train w")


def test_a_plan_leaves_out_claimed_runs(study, cli):
    claimed = study.ask(1e19)
    planned = study.plan(budget=1e19, count=32)
    listed = json.loads(cli("plan", study.store.location, "--budget", 1e19, "--count", 32, "--json").out)[
        "runs"
    ]
    assert len(planned) == len(listed)
    assert (claimed.params, claimed.unique, claimed.seen) not in [
        (r.params, r.unique, r.seen) for r in planned
    ]
