import numpy as np
import pytest

from daq.channels import ENGINE, MOTOR
from daq.sim.dynamics import Dynamics
from daq.sim.engine import Engine, EngineWear
from daq.sim.motor import Motor, MotorWear


def settled(machine, throttle, **changes):
    vars(machine).update(changes)
    readings = machine.run(1.0, np.full(1200, float(throttle)), np.ones(1200))
    return {name: values[600:].mean() for name, values in readings.items()}


def test_a_lag_over_a_whole_run_is_the_exponential_that_stepping_gives():
    whole, stepped = (Dynamics(np.random.default_rng(0)) for _ in range(2))
    whole.begin(0.5, np.ones(300))
    stepped.begin(0.5, 1.0)
    expected = 7 * (1 - np.exp(-0.5 * np.arange(1, 601) / 40))
    halves = [whole.lag("heat", np.full(300, 7.0), 40) for _ in range(2)]
    assert np.concatenate(halves) == pytest.approx(expected, rel=1e-4)
    assert [stepped.lag("heat", 7.0, 40) for _ in range(600)] == pytest.approx(expected)


def test_the_engine_gives_15_kw_at_7200_rpm():
    full = settled(Engine(), 100, ambient_c=15)
    assert list(full) == list(ENGINE)
    assert full["rpm"] == pytest.approx(7200, rel=0.02)
    assert full["torque"] * 0.0980665 * full["rpm"] * np.pi / 30 == pytest.approx(15e3, rel=0.05)


def test_a_stepped_engine_warms_up_slowly_and_stops_with_its_ignition():
    engine = Engine()
    heads_c = [engine.run(1, 50, True)["cht_1"] for _ in range(400)]
    assert heads_c[5] < 40 < heads_c[30] < heads_c[-1] - 30
    assert heads_c[-1] == pytest.approx(settled(Engine(), 50)["cht_1"], rel=0.03)
    stopped = engine.run(1.5, 50, False)
    assert stopped["rpm"] < 300
    assert stopped["cht_1"] > 100


def test_a_hot_day_heats_the_engine_and_thins_its_air():
    cold, hot = (settled(Engine(), 80, ambient_c=ambient_c) for ambient_c in (0, 40))
    assert hot["cht_1"] > cold["cht_1"] + 20
    assert hot["thrust"] / cold["thrust"] == pytest.approx(273 / 313, rel=0.01)


def test_a_worn_cylinder_loses_power_and_runs_hot():
    new, worn = (settled(Engine(), 80, wear=EngineWear(cylinder=each)) for each in (0, 1))
    assert worn["thrust"] < 0.95 * new["thrust"]
    assert worn["cht_1"] > new["cht_1"] + 5


def test_the_motor_cruises_like_the_papers():
    cruise = settled(Motor(), 65)
    assert set(cruise) == set(MOTOR)
    assert cruise["rpm"] == pytest.approx(5200, rel=0.03)
    assert 40 < cruise["temperature"] < 52


@pytest.mark.parametrize(
    ("cause", "rises", "stays"),
    [
        ("imbalance", "vibration_1x", "temperature"),
        ("bearing", "vibration_peak", "vibration_1x"),
        ("winding", "temperature", "vibration_1x"),
    ],
)
def test_each_cause_has_its_own_signature(cause, rises, stays):
    new, worn = settled(Motor(), 65), settled(Motor(), 65, wear=MotorWear(**{cause: 1}))
    assert worn[rises] > 1.1 * new[rises]
    assert worn[stays] == pytest.approx(new[stays], rel=0.05)
