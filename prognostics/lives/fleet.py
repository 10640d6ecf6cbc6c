"""Which units belong together. Unlike units are never pooled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from daq.errors import InputError
from daq.store.history import LifeUnit, UnitHistory
from daq.store.store import Store
from prognostics.lives.life import Life
from prognostics.lives.reading import read_lives


@dataclass(frozen=True)
class Sort:
    """What two units must share for one model to serve both."""

    kind: str
    unit_type: str
    life_unit: LifeUnit
    simulated: bool

    @classmethod
    def of(cls, unit: Life | UnitHistory) -> "Sort":
        return cls(unit.kind, unit.unit_type, unit.life_unit, unit.simulated)

    def __str__(self) -> str:
        origin = "simulated" if self.simulated else "real"
        type_ = f"type {self.unit_type}" if self.unit_type else "no stated type"
        return f"{origin} {self.kind or 'unit'} of {type_}, counted in {self.life_unit}"


def known_units(store: Store, wanted: Collection[str]) -> list[str]:
    """The store's spelling of each wanted ID, or all its units where none is wanted."""
    units = {unit.lower(): unit for unit in store.units()}
    if not units:
        raise InputError(
            f"{store.root} holds no runs. Record some with `daq serve`, bring them in with "
            "`daq import`, or name another store with --store."
        )
    if unknown := [unit for unit in wanted if unit.lower() not in units]:
        raise InputError(f"{store.root} has no unit {', '.join(unknown)}. See `daq unit list`.")
    return [units[unit.lower()] for unit in wanted] or list(units.values())


def chosen_units(store: Store, unit_type: str | None, exclude: Collection[str]) -> list[str]:
    """The units of a type or kind, or of any, less the excluded ones."""
    excluded = known_units(store, exclude) if exclude else []
    units = [unit for unit in known_units(store, ()) if unit not in excluded]
    if unit_type is None:
        return units
    histories = store.histories(units)
    return [each.unit for each in histories if unit_type in (each.unit_type, each.kind)]


def read_fleet(
    store: Store, unit_type: str | None = None, exclude: Collection[str] = ()
) -> list[Life]:
    """The recorded lives to learn from, all of one sort."""
    units = chosen_units(store, unit_type, exclude)
    lives = [life for life in read_lives(store, units) if len(life.age)]
    if not lives:
        which = "" if unit_type is None else f" of type {unit_type}"
        raise InputError(
            f"{store.root} has no unit{which} with time recorded while it turned. "
            "See `daq unit list`."
        )
    check_alike(lives)
    return lives


def check_alike(lives: Sequence[Life]) -> None:
    sorts = {Sort.of(life): life.unit for life in reversed(lives)}
    if len(sorts) > 1:
        listed = "; ".join(f"{unit} is a {sort}" for sort, unit in sorts.items())
        raise InputError(
            f"These units cannot be pooled: {listed}.\n"
            "Choose with --type (a type, or engine or motor) or --exclude."
        )
    first: dict[str, tuple[str, str]] = {}
    for life in lives:
        for channel in life.channels.values():
            unit, units = first.setdefault(channel.name, (life.unit, channel.units))
            if units != channel.units:
                raise InputError(
                    f"{channel.name} is in {units!r} on {unit} and in {channel.units!r} on "
                    f"{life.unit}. Import it in one unit with --map, or use --exclude."
                )
