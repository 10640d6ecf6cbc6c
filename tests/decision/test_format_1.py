"""`format_1` holds models that Propbench made. They must always open, so never remake them."""

from pathlib import Path

import numpy as np
import pytest

from daq.errors import StoreError
from prognostics.decision.answers import answer_fleet
from prognostics.decision.predictor import Predictor
from prognostics.models.archive import write_state
from tests.made_lives import life_of

FOLDER = Path(__file__).with_name("format_1")


def worn_unit():
    row = np.arange(220)
    throttle, worn = 60 + 25 * np.sin(row / 9), np.exp(4 * (row / 300 - 1))
    values = {
        "throttle": throttle,
        "heat": (50 + 0.02 * throttle**2) * (1 + 0.1 * worn),
        "shake": 0.01 * throttle * (1 + 0.4 * worn),
        "supply": 24 + 0.1 * np.sin(row),
    }
    return life_of("N", values, "running")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ensemble.model", (0.3229, 0.0, 1.8418, 0.1888)),
        ("age.model", (0.2401, 0.0, 0.5701, 0.5298)),
    ],
)
def test_a_format_1_model_gives_the_answer_that_it_gave_when_it_was_made(name, expected):
    [answer] = answer_fleet(Predictor.load(FOLDER / name), [worn_unit()])
    assert (answer.rul, answer.lower, answer.upper, answer.health) == pytest.approx(
        expected, abs=1e-3
    )


def test_a_newer_format_is_refused_by_name(tmp_path):
    write_state(tmp_path / "m", {"format_version": 2})
    with pytest.raises(StoreError, match="is in model format 2"):
        Predictor.load(tmp_path / "m")
