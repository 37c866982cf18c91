import os
import threading
from concurrent.futures import ThreadPoolExecutor

import scipy.linalg  # noqa: F401
from threadpoolctl import ThreadpoolController

import advisor
from advisor.fitting import regression
from advisor.threads import beside_training, one_thread
from tests.synthetic import sweep

POOLS = ThreadpoolController().select(threading_layer="pthreads")


def threads():
    return {pool["num_threads"] for pool in POOLS.info()}


def test_a_fit_runs_on_one_thread_and_leaves_the_users_setting(monkeypatch):
    during, whitener = set(), regression.whitener_of
    monkeypatch.setattr(
        regression, "whitener_of", lambda *given: during.update(threads()) or whitener(*given)
    )
    with POOLS.limit(limits=2):
        advisor.fit(sweep(), previous=advisor.fit(sweep()))
        assert (during, threads()) == ({1}, {2})


def test_the_last_of_overlapping_callers_lifts_the_limit_from_any_thread():
    first, second = one_thread(), one_thread()
    with POOLS.limit(limits=2), ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        between = threads()
        other.submit(second.__exit__, None, None, None).result()
        assert (between, threads()) == ({1}, {2})


def test_a_thread_beside_training_leaves_the_pools_alone():
    with POOLS.limit(limits=2), beside_training(), one_thread():
        assert threads() == {2}


def test_a_fork_waits_for_a_thread_that_computes_beside_training():
    begun, ended = threading.Event(), threading.Event()

    def compute():
        with beside_training():
            begun.set()
            advisor.fit(sweep())
            ended.set()

    threading.Thread(target=compute).start()
    begun.wait()
    if not (child := os.fork()):
        os._exit(not ended.is_set())
    assert os.waitpid(child, 0)[1] == 0
