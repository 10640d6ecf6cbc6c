import pytest

from daq.errors import InputError
from daq.units import conversion


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (212, "deg F", "degC", 100),
        (300, "K", "degC", 26.85),
        (1, "Hz", "rpm", 60),
        (500, "g", "kgf", 0.5),
        (9.80665, "m/s²", "g", 1),
        (1, "lbf·ft", "N.m", 1.3558179),
        (1, "oz-in", "kgf.cm", 0.0720078),
        (1, "GPH", "L/h", 3.7854118),
        (1, "psi", "Pa", 6894.757),
        (1250, "µs", "%", 25),
        (3, "widgets", "widgets", 3),
    ],
)
def test_the_units_wanted_decide_how_a_spelling_is_read(value, source, target, expected):
    scale, offset = conversion(source, target)
    assert value * scale + offset == pytest.approx(expected, rel=1e-6)


def test_units_of_another_quantity_are_refused_with_the_choices():
    with pytest.raises(InputError, match="L/h"):
        conversion("kg/h", "L/h")
