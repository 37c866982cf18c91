import logging

import pytest
import torch

from tests.store.fixtures import new_address, postgres  # noqa: F401


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADVISOR_SPOOL", str(tmp_path / "spool"))
    for name in ("lightning.pytorch", "pytorch_lightning"):
        logging.getLogger(name).setLevel(logging.ERROR)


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
