import pandas as pd
import pytest

from advisor import AdvisorError, Study
from advisor.store.copying import Copied
from tests.store.examples import lines, points, run
from tests.store.fixtures import KINDS


@pytest.mark.parametrize("target_kind", KINDS)
def test_a_copy_loses_nothing(store, new_address, target_kind):
    source, target = Study(store, "s"), Study(new_address(target_kind), "s")
    superseded = [run(trainable_params=5), *points("a", [1, 2, 3], 0.1 + 0.2)]
    resumed = [run(attempt="b", parent="a", resumed_at=1), *points("b", [2], float("nan"))]
    store.append("s", [*superseded, *resumed, run("c"), *points("c", [1])])
    source.exclude("c", reason="bad node")
    source.configure(unit="tokens", sizes={"small": {"params": "1M", "width": 8}})
    store.publish("s", "fit", b"\x00\xff")
    store.acquire("s", "claim", "worker", 600, "note")
    store.append("other", [run()])

    assert source.copy_to(target.store) == Copied("s", 10, 1, 1)
    assert lines(target.store) == lines(store) and target.store.studies() == ["s"]
    pd.testing.assert_frame_equal(target.runs(), source.runs())
    assert target.store.fetch("s", "fit").data == b"\x00\xff"
    (lease,) = target.store.leases("s")
    assert (lease.key, lease.holder, lease.note) == ("claim", "worker", "note")
    assert lease.expires == pytest.approx(store.leases("s")[0].expires, abs=5)

    store.append("s", points("b", [3]))
    assert source.copy_to(target.store) == Copied("s", 1, 0, 0)
    assert target.copy_to(store) == Copied("s", 0, 0, 0)
    assert lines(target.store) == lines(store)


def test_a_copy_within_one_store(store):
    store.append("s", [run(), *points("a", [1])])
    Study(store, "s").copy_to(store, "t")
    assert lines(store, "t") == lines(store, "s")


def test_studies_in_different_units_are_not_merged(study):
    study.configure(unit="tokens")
    Study(study.store, "t").configure(unit="examples")
    with pytest.raises(AdvisorError, match="counts data in examples"):
        study.copy_to(study.store, "t")
    assert len(lines(study.store, "t")) == 1


def test_studies_of_different_classes_are_not_merged(study):
    study.configure(classes=10)
    Study(study.store, "t").configure(classes=100)
    with pytest.raises(AdvisorError, match="has classes=100, not 10"):
        study.copy_to(study.store, "t")
