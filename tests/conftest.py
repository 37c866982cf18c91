import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true")
os.environ.pop("ADVISOR_STORE", None)
_spool = tempfile.TemporaryDirectory()
os.environ["ADVISOR_SPOOL"] = _spool.name
settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser.addoption("--data", type=Path, default=default, help="the folder of public sweeps")


@pytest.fixture(scope="session")
def data(request):
    folder = request.config.getoption("--data").resolve()
    if not folder.is_dir():
        pytest.skip("the public sweeps are absent; pass --data FOLDER")
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the advisor command in this process."""
    from advisor.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Outcome(exit_.value.code or 0, *capsys.readouterr())

    return run
