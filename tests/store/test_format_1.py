"""`format_1` is a store that Propbench made. It must always open, so never remake it."""

import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from daq.api import open_store


@pytest.fixture
def old(desk):
    shutil.copytree(Path(__file__).with_name("format_1"), desk.root)
    return desk


def test_a_format_1_store_has_the_same_history(old):
    assert old.lives() == [(101.25, "failed")]
    history = old.store.history("E1")
    assert (history.unit_type, history.lives[0].service_ages) == ("DLE-60", [101])
    listed = [(run["unit"], run["standing"], run["origin"]) for run in old.json("runs", "--all")]
    assert listed == [
        ("E1", "counted", "imported"),
        ("E1", "counted", "imported"),
        ("E2", "excluded", "imported"),
        ("SIM-1", "counted", "simulated"),
    ]
    assert old.json("verify")["ok"]


def test_a_format_1_store_has_the_same_values(old):
    runs = open_store(old.root)
    frame = runs.read("E1:1")
    assert frame["cht_1"].to_dict() == {0: 100, 1800: 200, 3600: 150}
    np.testing.assert_equal(frame["oil"].to_numpy(), [3.5, np.nan, 3.25])
    assert runs.events("E1:1").to_numpy().tolist() == [[1800, "note", "lean"]]
    with h5py.File(old.store.runs("SIM-1")[0].path) as file:
        assert runs.read("SIM-1")["rpm"].tolist() == file["channels/rpm"][:].tolist()


def test_the_same_log_still_has_the_same_id(old, tmp_path):
    (tmp_path / "log.csv").write_text("time;RPM\n0;3000\n900;3000\n1800;3000\n")
    [imported] = old.json("import", tmp_path / "log.csv", "--unit", "E1")
    assert (imported["run_id"], imported["is_new"]) == ("c6afe85b899a174c", False)


def test_h5dump_reads_a_run_as_it_is_written_today(desk):
    path = desk.record("aaaa", 1, rpm=4321.5)
    dump = subprocess.run(["h5dump", path], capture_output=True, text=True, check=True).stdout
    assert "4321.5" in dump
    assert '"2026-03-01T10:00:00+00:00"' in dump
