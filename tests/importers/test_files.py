import csv
import gzip
import io
import json
import math
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from advisor import AdvisorError
from advisor.data.safe_text import to_csv
from advisor.importers import limits
from advisor.importers.formats.spreadsheets import _split
from advisor.importers.tables import read_table

CLEAN = "run,params,unique,seen,loss\na,124000000,1000000,1500000000,2.95\n007,350000,2000000,4000000,3.125\n"
TABLE = pd.DataFrame(
    {
        "run": ["a", "007"],
        "params": [124e6, 350e3],
        "unique": [1e6, 2e6],
        "seen": [1.5e9, 4e6],
        "loss": [2.95, 3.125],
    }
)
HEADER, FIRST, SECOND = CLEAN.splitlines()
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.replace(HEADER, HEADER.upper()),
    "title": "My sweep, March\n\n" + CLEAN,
    "padded title": "My sweep,,,,\n,,,,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes in the title": 'A 5" disk, or "a, b, c, d, e, f, g"\n' + CLEAN,
    "long comment": f"{HEADER}\n{FIRST}\n# tried 1, 2, 3, 4, 5, 6, 7\n{SECOND}\n",
    "trailing commas": f"{HEADER}\n{FIRST},,\n{SECOND},\n",
    "quoted": f'{HEADER}\n"a", "124,000,000",1M,1.5B,"2.95"\n{SECOND}',
    "blank rows": f"{HEADER}\n\n{FIRST}\n,,,,\n{SECOND}\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "repeated header": f"{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}\n",
    "totals and footer": CLEAN + "Total,124350000,3000000,1504000000,6.075\nExported on Monday\n",
    "as typed": f'{HEADER}\na,124M,"1,000,000",1.5e9,2.95\n007,350k,2 000 000,4 million,3.125\n',
    "full width": CLEAN.replace("2.95", "\uff12\uff0e\uff19\uff15"),
    "German": "run;params;unique;seen;loss\na;124M;1.000.000;1,5B;2,95\n007;350.000;2M;4,0E+06;3,125\n",
    "scaled header": "Name,Params (M),unique,seen_B,Val Loss\na,124,1e6,1.5,2.95\n007,0.35,2e6,0.004,3.125\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_every_spelling_gives_the_clean_table(read, text):
    pd.testing.assert_frame_equal(read(text).table, TABLE, check_exact=True)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


ROWS = [
    ["My sweep"],
    [],
    list(TABLE),
    ["a", "124M", 1e6, 1.5e9, 2.95],
    [],
    ["007", 350000, 2e6, 4e6, "3.125"],
]
FORMATS = {
    "runs.xlsx": workbook(Notes=[["See the next sheet"]], Runs=ROWS),
    "runs.csv.gz": gzip.compress(CLEAN.encode()),
    "columns.json": TABLE.to_json(),
    "runs.parquet": TABLE.to_parquet(),
    "runs.jsonl": TABLE.to_json(orient="records", lines=True),
    "mixed.jsonl": TABLE.to_json(orient="records", lines=True).replace("124000000.0", '"124M"') + "\n\n",
    "array.jsonl": TABLE.to_json(orient="records"),
    "runs.json": TABLE.to_json(orient="records", indent=2),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_clean_table(read, name):
    pd.testing.assert_frame_equal(read(FORMATS[name], name).table, TABLE, check_exact=True)


def with_cell(address, value):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Runs=ROWS)))
    book["Runs"][address] = value
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("stray", ["ZZ1", "A100000", "Z5000"])
def test_a_stray_cell_changes_nothing(read, stray):
    pd.testing.assert_frame_equal(read(with_cell(stray, "x"), "runs.xlsx").table, TABLE, check_exact=True)


@pytest.mark.parametrize(
    ("address", "value", "message"),
    [
        ("XFD1048576", "x", "row 1,048,576 and column 16,384.*delete any stray cell"),
        ("ZZ900000", "x", "row 900,000 and column 702.*delete any stray cell"),
        ("E6", "#DIV/0!", "row 6, column loss: '#DIV/0!' is not a number"),
    ],
)
def test_a_workbook_is_refused_with_the_place_of_its_fault(read, address, value, message):
    with pytest.raises(AdvisorError, match=message):
        read(with_cell(address, value), "runs.xlsx")


def test_one_of_several_sheets_must_be_chosen(read):
    book = workbook(Old=ROWS[:4], New=ROWS)
    with pytest.raises(AdvisorError, match="--sheet from Old, New"):
        read(book, "runs.xlsx")
    assert len(read(book, "runs.xlsx", sheet="New").table) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("runs.csv", f"{HEADER}\na,1M,1M,1M,nan\nb,1M,1M,1M,\n"),
        ("runs.jsonl", "\n".join(json.dumps({**TABLE.iloc[0], "loss": x}) for x in (math.nan, None))),
    ],
)
def test_a_nan_loss_is_kept_and_a_blank_one_is_reported(read, name, text):
    imported = read(text, name)
    assert imported.table["loss"].isna().tolist() == [True]
    assert "Left out 1 of the rows, with no loss" in " ".join(imported.notes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("runs.csv", "", "it is empty"),
        ("runs.csv", HEADER, "no rows"),
        ("runs.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("runs.csv", CLEAN.replace("350000", "big"), "row 3, column params: 'big' is not a number"),
        ("runs.csv", "Title\n\n" + CLEAN.replace("350000", "-5"), "row 5, column params: '-5' is not a pos"),
        ("runs.csv", CLEAN.replace("350000", "1.3"), r"row 3, column params: '1.3' is not a whole count"),
        ("runs.csv", CLEAN.replace("350000", ""), "row 3 has no params"),
        ("runs.csv", CLEAN.replace("350000", "350,000"), "row 3 has 6 cells but the header has 5"),
        ("runs.csv", CLEAN.replace("a,124", '"a,124'), "row 2 opens a quote"),
        ("runs.csv", f'{HEADER}\na,1M,1M,1M,"2,345"\n', "row 2, column loss: '2,345' could have.*--decimal"),
        ("runs.csv", CLEAN.replace("3.125", '"3,125"'), "row 3, column loss: '3,125' could have"),
        ("runs.csv", f"{HEADER}\na,250.000,1M,1M,2.345\n", "row 2, column params: '250.000' could have"),
        ("runs.csv", SAME["decimal commas"].replace("3,125", "3.125"), "row 3, column loss: '3.125' could"),
        ("metrics.csv", "epoch,step,loss\n0,9,3\n", "no validation loss; name one with --column loss="),
        ("runs.csv", f"{HEADER},loss\na,1M,1M,1M,2,3\n", "loss could be any of"),
        ("runs.csv", f"{HEADER}\na,1M,1M,1M,2\na,1M,1M,1M,3\n", "row 2 and row 3 give run a two losses"),
        ("runs.jsonl", '{"loss": 1}\n{"loss": \n', "line 2, column 10 is not JSON"),
        ("runs.jsonl", '{"loss": 1}\n[1]\n', "line 2 is not an object"),
        ("runs.json", "[" * 100_000, "too deep"),
        ("runs.xlsx", CLEAN, "not an xlsx workbook"),
        ("runs.parquet", CLEAN, "not a Parquet file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_gets_one_line_that_says_where(read, name, content, message):
    with pytest.raises(AdvisorError, match=message) as caught:
        read(content, name)
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_three_decimals_between_semicolons_are_decimals(read):
    for loss in ("2.345", "2,345"):
        assert read(f"N;D;T;loss\n1000;1000;1000;{loss}").table["loss"].tolist() == [2.345]


def test_a_name_is_the_same_however_its_accents_are_stored(read):
    assert read(f"{HEADER}\n\u00e9,1M,1M,1M,3\ne\u0301,1M,1M,2M,2").table["run"].nunique() == 1


def test_the_decimal_option_settles_a_doubt(read):
    assert read(f'{HEADER}\na,1M,1M,1M,"2,345"\n', decimal=",").table["loss"].tolist() == [2.345]


def test_bad_rows_are_left_out_on_request_and_listed(read):
    imported = read(CLEAN.replace("350000", "big"), skip_bad_rows=True)
    pd.testing.assert_frame_equal(imported.table, TABLE.head(1))
    assert imported.notes == ("Left out 1 of the rows, that could not be read: row 3.",)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "runs.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(AdvisorError, match="over the limit of 2 GB"):
        read_table(path)


names = st.text(st.sampled_from("ab=+-@'\",;| \n<é0"), min_size=1, max_size=8).filter(
    lambda s: s == s.strip()
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(names, min_size=2, max_size=2, unique=True), st.floats(1e-3, 1e3) | st.just(math.nan))
def test_an_export_reads_back_exactly(read, runs, loss):
    table = TABLE.assign(run=runs, loss=[loss, 1.0])
    pd.testing.assert_frame_equal(read(to_csv(table)).table, table, check_exact=True)


def test_a_name_that_looks_like_a_date_stays_as_it_is(read):
    table = TABLE.assign(run=["2024-01-30", "2024-01-31"])
    pd.testing.assert_frame_equal(read(table.to_json(orient="records", lines=True), "a.jsonl").table, table)


def test_reading_a_csv_loads_no_other_formats_library(tmp_path):
    (path := tmp_path / "runs.csv").write_text(CLEAN)
    script = "import sys, advisor; advisor.read_table(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    others = {"yaml", "rich", "sqlite3", "python_calamine", "pyarrow.json", "pyarrow.parquet", "tensorboard"}
    assert others.isdisjoint(loaded)


@given(st.lists(st.lists(st.text('a,"\n 1', max_size=4), min_size=1, max_size=4), min_size=1, max_size=5))
def test_ragged_rows_are_split_as_the_csv_module_wrote_them(rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    columns, widths = _split(text.getvalue(), ",")
    assert widths.tolist() == list(map(len, rows))
    for at, column in enumerate(columns):
        assert column.to_pylist() == ["".join(row[at : at + 1]).lstrip(" ") or None for row in rows]
