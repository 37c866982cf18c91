import pytest

from advisor import Study
from tests.store.fixtures import kind, new_address, postgres, store  # noqa: F401


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    monkeypatch.setenv("ADVISOR_SPOOL", str(tmp_path / "spool"))
    return tmp_path / "spool"


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "store", "s")
