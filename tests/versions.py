"""For tests that `make test-lowest` cannot run, though the product works on the older version."""

from importlib.metadata import version

import pytest
from packaging.version import Version


def skip_below(package, lowest, reason):
    if Version(version(package)) < Version(lowest):
        pytest.skip(f"{package} below {lowest}: {reason}")
