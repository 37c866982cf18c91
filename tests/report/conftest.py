import pytest

from advisor.api.report import build_report
from tests.report.studies import HOSTILE, study_table


@pytest.fixture(scope="session")
def report():
    return build_report(study_table(), name=HOSTILE, unique="1B", compute="1e20")
