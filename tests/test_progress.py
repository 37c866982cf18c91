import io
import sys

from advisor.data.progress import tracked, working


def test_a_terminal_sees_each_step_and_the_result_stays_on_standard_output(monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with working("Reading [b]\x1b[2J"):
        print(*tracked("abc", "Runs"), *tracked(iter("de"), "Records"))
    assert capsys.readouterr().out == "a b c d e\n"
    for text in (r"Reading [b]\x1b[2J", "Runs", "0%", "Records"):
        assert text in terminal.getvalue()


def test_anything_else_sees_nothing(capsys):
    with working("Reading"):
        assert list(tracked("abc", "Runs")) == ["a", "b", "c"]
    assert capsys.readouterr() == ("", "")
