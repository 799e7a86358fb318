import io

import pytest

from pg_agents import progress


def count_to_50(total, **options):
    with progress.progress_bar(total, "steps", mininterval=0, miniters=1, **options) as bar:
        for step in range(50):
            bar.set_postfix_str(f"return={step}")
            bar.update()


@pytest.mark.parametrize(("total", "last"), [(50, "50/50"), (None, "50 steps")])
def test_a_log_gets_a_first_and_a_last_line(total, last, capsys):
    count_to_50(total)
    log = capsys.readouterr().err
    assert "\r" not in log and log.count("\n") == 2 and last in log.splitlines()[1]


def test_a_log_gets_a_line_whenever_one_is_due(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_PER_LINE", 0)
    count_to_50(50)
    assert capsys.readouterr().err.count("\n") > 50


def test_a_terminal_is_redrawn_in_place():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    count_to_50(50, file=(terminal := Terminal()))
    assert terminal.getvalue().count("\r") > 50 and terminal.getvalue().count("\n") == 1


def test_a_disabled_bar_is_silent(capsys):
    count_to_50(50, disable=True)
    assert not capsys.readouterr().err
