import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from daq.cli import main as daq
from prognostics.cli import main as prognostics


def run_as(program, name, callback, monkeypatch):
    monkeypatch.setattr(program, "get_command", lambda *_: click.Command(name, callback=callback))
    return CliRunner().invoke(program, [name])


def test_a_mistyped_command_draws_a_suggestion():
    assert "'export'" in CliRunner().invoke(daq, ["exprot"]).stderr


@pytest.mark.parametrize(("name", "extra"), [("train", "train"), ("predict", "predict")])
def test_the_base_install_names_the_extra_that_is_enough(name, extra, monkeypatch):
    def import_joblib():
        raise ModuleNotFoundError(name="joblib")

    assert f'"propbench[{extra}]"' in run_as(prognostics, name, import_joblib, monkeypatch).stderr


def launched(folder, *lines):
    """What a program with these lines as its `main` prints, and its exit status."""
    body = "".join(f"\n    {line}" for line in lines)
    (folder / "program.py").write_text(f"import signal, weakref\ndef main():{body}")
    command = [sys.executable, "-c", "from daq.launch import launch; launch('program')"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr, done.returncode


def test_ctrl_c_inside_a_finalizer_still_ends_the_command(tmp_path):
    finalize = "weakref.finalize(set(), signal.raise_signal, signal.SIGINT)"
    assert launched(tmp_path, finalize, "(lambda: print('carried on'))()") == ("Aborted!\n", 1)


@pytest.mark.parametrize("presses", [1, 2])
@pytest.mark.parametrize("handling", ["pass", "raise ImportError"])
def test_ctrl_c_inside_an_import_still_ends_the_command(handling, presses, tmp_path):
    """Cython's modules do the first as they load, and numpy's the second."""
    press = f"try: signal.raise_signal(signal.SIGINT)\nexcept: {handling}\n"
    (tmp_path / "greedy.py").write_text("import signal\n" + presses * press)
    assert launched(tmp_path, "import greedy", "print('carried on')") == ("Aborted!\n", 1)


def test_a_second_ctrl_c_does_not_break_into_the_clearing_up(tmp_path):
    press = "signal.raise_signal(signal.SIGINT)"
    lines = f"try: {press}", f"finally: {press}; print('cleared up', flush=True)"
    assert launched(tmp_path, *lines) == ("cleared up\nAborted!\n", 1)


@pytest.mark.parametrize("program", ["daq", "prognostics"])
def test_ctrl_c_while_the_program_loads_shows_no_traceback(program, tmp_path):
    (tmp_path / "click.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    command = [sys.executable, "-m", program, "--help"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "Aborted!\n")
