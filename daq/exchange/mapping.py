"""Which column is which channel and has what role: as told, as known, or under its own name."""

import re

import numpy as np

from daq import units
from daq.channels import Channel, check_name, standard_channel
from daq.errors import InputError
from daq.exchange import cells
from daq.exchange.dialects import EXPORTED, Dialect
from daq.exchange.log import ReadOptions
from daq.exchange.mapped import Mapped, convert, stored_as
from daq.exchange.recognition import as_known, known_units, position_of, units_in_title
from daq.exchange.table import Column, Table, check_width


def map_columns(
    table: Table, columns: list[Column], dialect: Dialect, options: ReadOptions
) -> list[Mapped]:
    """A channel for each of the numeric `columns`, in their order."""
    mapped = _as_told(table, dialect, options)
    free = [column for column in columns if all(column is not each.column for each in mapped)]
    known, position, also_kept = as_known(table, free, dialect, options)
    mapped += known
    taken = {each.column for each in mapped} - also_kept
    names = {each.channel.name for each in mapped}
    degrees = units_in_title("egt_1", table.title, dialect) or options.degrees or ""
    for column in (column for column in columns if column not in taken):
        if dialect is EXPORTED or column.is_numeric():
            own = _own_channel(column, names, dialect, table.columns.index(column))
            own = _as_response(own, column, dialect, position, degrees)
            mapped.append(Mapped(own, column.numbers, column))
            names.add(own.name)
    check_width(len(mapped))
    if not mapped:
        raise InputError("It has no column of numbers besides its time.")
    mapped.sort(key=lambda each: table.columns.index(each.column))
    return _with_roles(mapped, table, options)


def _as_told(table: Table, dialect: Dialect, options: ReadOptions) -> list[Mapped]:
    mapped = []
    for name, choice in options.channels.items():
        column, stated = table.choose(choice, "--map")
        if np.isnan(column.numbers).all():
            raise InputError(f"The column {column.label!r} has no numbers for --map {name}.")
        stored = stored_as(check_name(name))
        spelling = stated or column.units or _unstated(stored, column, table, dialect, options)
        try:
            mapped.append(convert(column, name, spelling))
        except InputError as error:
            raise InputError(
                f"{error}\nGive them as --map '{name}={column.label}:UNITS'."
            ) from error
    return mapped


def _unstated(
    stored: Channel | None, column: Column, table: Table, dialect: Dialect, options: ReadOptions
) -> str:
    """The units of a column that was mapped without any: its dialect's, or its name's."""
    if stored is None:
        return ""
    known = known_units(table, column, dialect, options)
    named = [column.key[cut.end() :] for cut in re.finditer("_", column.key)]
    spellings = (*known, *named, options.degrees or "")
    return next((each for each in spellings if units.is_convertible(each, stored.units)), "")


def _own_channel(column: Column, taken: set[str], dialect: Dialect, index: int) -> Channel:
    """A column under its own name, which must not pass for a standard channel."""
    name = re.sub(r"[^a-z0-9]+", "_", column.key).strip("_") or f"column_{index + 1}"
    if dialect is EXPORTED:
        name = cells.split_label(column.label)[0].lower()
    name = (name if name[0].isalpha() else f"n{name}")[:64]
    if name in taken or stored_as(name):
        suffix = re.sub(r"[^a-z0-9]+", "_", cells.key_of(column.units)).strip("_") or "raw"
        stem = name = f"{name[:48]}_{suffix[:10]}"
        number = 1
        while name in taken or stored_as(name):
            number += 1
            name = f"{stem}_{number}"
    spelling = column.units if dialect is EXPORTED else units.tidy(column.units)
    return Channel(check_name(name), spelling, "info", column.label)


def _as_response(
    channel: Channel, column: Column, dialect: Dialect, position: str | None, degrees: str
) -> Channel:
    for pattern, usual in dialect.responses.items():
        if (found := re.fullmatch(pattern, column.key)) and position_of(found) in (None, position):
            usual = f"deg{degrees.upper()}" if degrees and usual == "degF" else usual
            return channel._replace(role="response", units=channel.units or usual)
    return channel


def _with_roles(mapped: list[Mapped], table: Table, options: ReadOptions) -> list[Mapped]:
    names = [each.channel.name for each in mapped]
    roles = {"rpm": standard_channel("rpm", names).role}
    for choice, role in options.roles.items():
        column = None if choice in names else table.choose(choice, "--role")[0]
        chosen = [each.channel.name for each in mapped if each.column is column] or [choice]
        if chosen[0] not in names:
            raise InputError(f"{choice!r} is not stored as a channel, so --role cannot apply.")
        roles[chosen[0]] = role
    return [
        each._replace(channel=each.channel._replace(role=roles.get(name, each.channel.role)))
        for name, each in zip(names, mapped, strict=True)
    ]
