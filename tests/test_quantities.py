import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.data.quantities import epoch_text, format_quantity, interval_text, metric_text, parse_quantity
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


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((2.71, 2.651, 3.1094), "2.710 (2.651-3.109)"),
        ((-1.2, -1.3, -1.1), "-1.200 (-1.300 to -1.100)"),
        ((14_321, 999.96, 15_280), "14,320 (1,000-15,280)"),
        ((3e-7, 2e-7, 4e-7), "3.000e-07 (2.000e-07 to 4.000e-07)"),
        ((0.5, 0.5, 0.50001), "0.5000"),
    ],
)
def test_a_forecast_is_readable_at_any_sign_and_size(values, text):
    assert interval_text(*values, metric_text) == text


def test_an_epoch_hides_a_last_short_batch():
    assert [epoch_text(x) for x in (0.254, 8.98, 12.5, 1_200_000.4)] == ["0.25", "9", "12.5", "1,200,000"]
