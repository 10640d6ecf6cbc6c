import signal
import subprocess
import sys
import weakref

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


def test_ctrl_c_inside_a_finalizer_still_ends_the_command(monkeypatch):
    def work():
        weakref.finalize(set(), signal.default_int_handler, signal.SIGINT, None)
        click.echo("carried on")

    done = run_as(daq, "import", work, monkeypatch)
    assert (done.exit_code, done.output.strip()) == (1, "Aborted!")
    assert sys.getprofile() is None


@pytest.mark.parametrize("handling", ["pass", "raise ImportError"])
def test_ctrl_c_inside_an_import_still_ends_the_command(handling, monkeypatch, tmp_path):
    """Cython's modules do the first as they load, and numpy's the second."""
    source = f"import signal\ntry: signal.raise_signal(signal.SIGINT)\nexcept: {handling}\n"
    (tmp_path / "greedy.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        done = run_as(daq, "import", lambda: click.echo(__import__("greedy")), monkeypatch)
    finally:
        left = signal.signal(signal.SIGINT, former)
        sys.modules.pop("greedy", None)
    assert (done.exit_code, done.output.strip()) == (1, "Aborted!")
    assert (left, sys.getprofile()) == (signal.default_int_handler, None)


@pytest.mark.parametrize("program", ["daq", "prognostics"])
def test_ctrl_c_while_the_program_loads_shows_no_traceback(program, tmp_path):
    (tmp_path / "click.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    command = [sys.executable, "-m", program, "--help"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "Aborted!\n")
