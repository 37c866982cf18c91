"""Writer processes for the fault tests: python -m tests.store.writers SCENARIO, with ADVISOR_STORE set."""

import itertools
import multiprocessing
import os
import resource
import signal
import sys

from advisor.data.records import Configure
from advisor.store import open_store
from advisor.store.outbox import Outbox
from tests.store.examples import points, run

WRITERS, POINTS = 32, 5


def crowd():
    """All start together on a store that does not exist yet."""
    store, context = open_store(), multiprocessing.get_context("fork")
    start = context.Barrier(WRITERS)

    def write(name):
        start.wait()
        store.append("s", [run(name)])
        for point in points(name, range(POINTS)):
            store.append("s", [point])

    children = [context.Process(target=write, args=(f"w{i}",)) for i in range(WRITERS)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    sys.exit(any(child.exitcode for child in children))


def endless():
    """Prints the number of points after each acknowledgement."""
    store = open_store()
    store.append("s", [run()])
    for start in itertools.count(0, 200):
        store.append("s", points("a", range(start, start + 200)))
        print(start + 200, flush=True)


def killed_in_an_import():
    """Dies with most of a large atomic write already handed to the disk or the database."""
    store = open_store()

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def records():
        yield from (Configure(changes={"classes": 7}), run("b"), *points("b", range(3000)))
        if "://" not in store.address:
            die()

    if "://" in store.address:
        from sqlalchemy import Engine, event

        event.listen(Engine, "commit", die)
    store.append("s", records(), atomic=True)


def disk_fills():
    """No file may grow past a limit, so a write is cut off in the middle as on a full disk."""
    store = open_store()
    store.append("s", [run()])
    outbox = Outbox(store, "s", warn=print)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    for point in points("a", range(40)):
        outbox.put(point)
        assert outbox.flush(30)
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    outbox.put(*points("a", [40]))
    assert outbox.close(30)


def ends_while_hung():
    outbox = Outbox(open_store(), "s", warn=print)
    outbox.put(run(), *points("a", range(3)))
    assert outbox.flush(30) and outbox.close(0.1)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
