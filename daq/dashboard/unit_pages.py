"""The list of units with their latest answers, and the page of one."""

import asyncio

from nicegui import ui

from daq.dashboard.answer_facts import ANSWER_FACTS, answer_facts, answer_notes
from daq.dashboard.layout import card, facts, heading, warnings
from daq.dashboard.run_list import runs_table
from daq.dashboard.tables import paged_table
from daq.errors import InputError
from daq.store import wording
from daq.store.answers import read_answer
from daq.store.history import UnitHistory
from daq.store.store import Store

_UNIT_FACTS = ("Type", "State", "Age", "Starts")


async def show_units(store: Store) -> None:
    units = await asyncio.to_thread(store.units)
    if not units:
        raise InputError(f"{store.root.resolve()} has no units yet. Arm one, or use `daq import`.")

    def cells(unit: str) -> list[str]:
        history = store.history(unit, partial=True)
        return [unit, *_unit_facts(history), *answer_facts(history, read_answer(store.root, unit))]

    heading("Units")
    await paged_table(
        ["Unit", *_UNIT_FACTS, *ANSWER_FACTS],
        units,
        cells,
        lambda unit: ui.navigate.to(f"/units/{unit}"),
        numbers=["Age", "Starts", "Remaining life", "Interval"],
    )


async def show_one_unit(store: Store, unit: str) -> None:
    history = await asyncio.to_thread(lambda: store.history(store.known_unit(unit), partial=True))
    answer = await asyncio.to_thread(read_answer, store.root, history.unit)
    heading(history.unit)
    warnings([*history.damaged, *history.conflicts])
    with card("Today"):
        values = (*_unit_facts(history), *answer_facts(history, answer))
        facts(dict(zip((*_UNIT_FACTS, *ANSWER_FACTS), values, strict=True)))
        for note in (history.lives[-1].cause, *answer_notes(history, answer)):
            ui.label(note).classes("hint")
    if history.listing:
        await runs_table(history.listing[::-1])
    if history.entries:
        heading("Ledger")
        await paged_table(
            ["Entry", "Life", "At age", "After start", "Details"],
            history.entries[::-1],
            lambda placed: [
                placed.entry.action,
                str(placed.life),
                wording.age_text(placed.age, history.life_unit),
                str(placed.starts),
                wording.entry_text(placed.entry),
            ],
            numbers=["Life", "At age", "After start"],
            prose=["Details"],
        )


def _unit_facts(history: UnitHistory) -> tuple[str, str, str, str]:
    unit_type = history.unit_type or wording.kind_text(history)
    if history.simulated and "simulated" not in unit_type:
        unit_type += " (simulated)"
    age, starts = wording.unit_age_text(history), f"{len(history.runs):,}"
    return unit_type, wording.state_text(history), age, starts
