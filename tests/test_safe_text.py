import csv
import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from advisor.cli.output import print_json, show
from advisor.data.display import Summary
from advisor.data.safe_text import printable, to_csv


@given(st.text(st.characters(max_codepoint=0xA0) | st.sampled_from("\u202e\u2028\ud800é日")))
def test_printable_text_is_one_line_without_controls(text):
    shown = printable(text)
    assert shown.replace("\xa0", " ").isprintable()
    assert shown == text or not text.isprintable()


def test_csv_runs_no_formula_and_keeps_negative_numbers():
    names = ["=1+1", "+1", "-x", "@a", "\t=1", " =1", "plain"]
    table = pd.DataFrame({"run": names, "loss": -1.5, "=name": [1, "=2", None, -3, 4, 5, 6]})
    header, *rows = csv.reader(io.StringIO(to_csv(table)))
    assert header == ["run", "loss", "'=name"]
    assert [row[0] for row in rows] == [f"'{name}" for name in names[:-1]] + ["plain"]
    assert [row[1:] for row in rows[1:4]] == [["-1.5", "'=2"], ["-1.5", ""], ["-1.5", "-3"]]


def test_tables_align_and_read_no_markup(capsys):
    show(Summary("", [{"run": "[red]日本\x07", "loss": 2.51234}, {"run": "a", "loss": None}]))
    assert capsys.readouterr().out == "run             loss\n[red]日本\\x07  2.512\na                  -\n"


def test_json_has_null_for_what_is_not_finite(capsys):
    print_json(pd.DataFrame({"loss": [float("inf"), float("nan"), 2.0]}))
    assert "".join(capsys.readouterr().out.split()) == '[{"loss":null},{"loss":null},{"loss":2.0}]'
