"""The engine and the motor as a fleet sees them: how they are used, and what wears them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from daq.channels import Kind
from daq.sim.dynamics import Values
from daq.sim.engine import Engine, EngineWear
from daq.sim.fleet.duty import Usage
from daq.sim.motor import Motor, MotorWear

Readings = Mapping[str, Values]


class Machine(Protocol):
    ambient_c: float
    wear: Any

    def rest(self) -> None: ...

    def run(self, step_s: float, throttle_percent: Values, on: Values, /) -> dict[str, Values]: ...


class Mode(NamedTuple):
    """One way of wearing out, named as a field of the machine's wear.

    `lasts` is its life at a stress of 1, in typical lives. `onset` is the power of damage with
    which it shows: the higher, the later the warning. A `serviced` part is replaced, and ends no
    life. `text` goes into the ledger.
    """

    text: str
    stress: Callable[[Readings], Values]
    lasts: float
    onset: float
    serviced: bool = False


class Design(NamedTuple):
    """`life_h` is far shorter than a real unit's, which keeps a default fleet quick to make."""

    build: Callable[[int], Machine]
    wear: Callable[..., object]
    modes: Mapping[str, Mode]
    usages: tuple[Usage, ...]
    life_h: float
    start_s: float
    idles: bool


def _cylinder_stress(readings: Readings) -> Values:
    head_c = (readings["cht_1"] + readings["cht_2"]) / 2
    return readings["rpm"] / 5500 * 2 ** ((head_c - 160) / 45)


def _crank_stress(readings: Readings) -> Values:
    return readings["rpm"] / 5500 * (0.3 + 0.7 * abs(readings["torque"] / 120) ** 1.5)


def _bearing_stress(readings: Readings) -> Values:
    grease = 2 ** ((readings["temperature"] - 48) / 40)
    return readings["rpm"] / 5200 * grease * (0.8 + 0.6 * readings["vibration_1x"])


def _winding_stress(readings: Readings) -> Values:
    return 2 ** ((readings["temperature"] - 48) / 20)


DESIGNS: dict[Kind, Design] = {
    "engine": Design(
        Engine,
        EngineWear,
        modes={
            "cylinder": Mode("cylinder and piston wear", _cylinder_stress, 1.1, 2.2),
            "bearing": Mode("crankshaft bearing wear", _crank_stress, 1.2, 3.5),
            "carburettor": Mode(
                "carburettor replaced", lambda now: now["fuel_flow"] / 5.5, 0.4, 1.5, serviced=True
            ),
        },
        usages=(
            Usage("endurance", 62, 20, 200, repeats=True),
            Usage("survey", 58, 14, 240, ambient_c=14, weather_c=7),
            Usage("training", 56, 26, 100, weather_c=6),
            Usage("cargo", 68, 15, 200, ambient_c=26, weather_c=6),
        ),
        life_h=8.0,
        start_s=1800.0,
        idles=True,
    ),
    "motor": Design(
        Motor,
        MotorWear,
        modes={
            "bearing": Mode("bearing wear", _bearing_stress, 1.15, 2.8),
            "winding": Mode("winding heat damage", _winding_stress, 1.35, 2.5),
            "imbalance": Mode("rotor imbalance", lambda now: (now["rpm"] / 5200) ** 2, 1.45, 2.5),
            "propeller": Mode(
                "propeller replaced", lambda now: now["rpm"] / 5200, 0.45, 1.0, serviced=True
            ),
        },
        usages=(
            Usage("bench", 64, 8, 60),
            Usage("environment", 66, 8, 60, ambient_c=25, weather_c=11),
            Usage("flight", 61, 9, 12, ambient_c=18, weather_c=6, flies=True),
            Usage("fault", 66, 8, 60, seeded_fault=True),
            Usage("longitudinal", 65, 9, 50, repeats=True),
        ),
        life_h=2.0,
        start_s=600.0,
        idles=False,
    ),
}
