import logging
from unittest.mock import Mock

import pytest
import torch

from advisor.live import refit_client, study_client
from tests.store.fixtures import new_address, postgres  # noqa: F401


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADVISOR_SPOOL", str(tmp_path / "spool"))
    for name in ("lightning.pytorch", "pytorch_lightning"):
        logging.getLogger(name).setLevel(logging.ERROR)


@pytest.fixture(autouse=True)
def refit_process(request, monkeypatch):
    """A process costs a second, so only tests that ask for `refitting` get one."""
    if "refitting" not in request.fixturenames:
        monkeypatch.setattr(study_client, "RefitClient", Mock(**{"serving.return_value.holder": None}))


@pytest.fixture
def refitting(monkeypatch):
    """At the lowest priority, other tests would starve the process."""
    monkeypatch.setattr(refit_client, "NICENESS", 0)
    monkeypatch.setattr(study_client, "ENDING_SECONDS", 60)
    yield
    for client in list(refit_client._finishing):
        client.close()


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def said(capsys):
    """Our console lines since the last call."""
    return lambda: [line for line in capsys.readouterr().err.splitlines() if line.startswith("advisor: ")]


@pytest.fixture(autouse=True)
def seeded():
    """The first weights set the training loss, which the advice depends on."""
    torch.manual_seed(0)
