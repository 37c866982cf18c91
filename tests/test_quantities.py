import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.data.quantities import format_quantity, parse_quantity
from advisor.errors import AdvisorError


@pytest.mark.parametrize(
    ("typed", "value"),
    [("124M", 124e6), ("2.5b", 2.5e9), ("1e21", 1e21), ("1,000,000", 1e6), (" .5 T", 5e11)],
)
def test_reads_counts_as_typed(typed, value):
    assert parse_quantity(typed) == value


@pytest.mark.parametrize("typed", ["", "M", "1,5B", "0,125", "-3", "0", "nan", "1e999", float("inf")])
def test_refuses_what_is_not_a_count(typed):
    with pytest.raises(AdvisorError, match="--unique"):
        parse_quantity(typed, "--unique")


@given(st.floats(1e-3, 1e30))
def test_what_is_printed_reads_back(value):
    assert parse_quantity(format_quantity(value)) == pytest.approx(value, rel=0.006)
