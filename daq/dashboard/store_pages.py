"""The lists: units with their latest answers, runs, and a profile's settled means."""

import asyncio
from collections.abc import Sequence

from nicegui import ui

from daq.dashboard.controls import SOLID, card, line
from daq.dashboard.opened_run import MAX_OVERLAID, address, run_facts
from daq.dashboard.site import Site
from daq.dashboard.tables import date_text, facts, paged_table
from daq.errors import InputError
from daq.service import wording
from daq.store.answers import LatestAnswer, read_answer
from daq.store.history import ListedRun, UnitHistory
from daq.store.store import Store
from daq.text import number_text, units_text

# An answer is marked once the unit has run this share of the life that it was given.
_OUT_OF_DATE_SHARE = 0.1


def _histories(store: Store) -> list[UnitHistory]:
    return [store.history(unit, partial=True) for unit in store.units()]


async def show_units(store: Store) -> None:
    histories = await asyncio.to_thread(_histories, store)
    if not histories:
        raise InputError(f"{store.root} has no units yet. Arm one, or use `daq import`.")

    def cells(row: int) -> list[str]:
        history = histories[row]
        answer = read_answer(store.root, history.unit)
        return [history.unit, *_unit_facts(history).values(), *_answer_facts(history, answer)]

    with ui.element("h1"):
        ui.label("Units")
    paged_table(
        ["Unit", *_unit_facts(histories[0]), "Remaining life", "Interval", "Scored"],
        len(histories),
        cells,
        lambda row: ui.navigate.to(f"/units/{histories[row].unit}"),
        numbers=["Age", "Starts", "Remaining life", "Interval"],
    )


def _unit_facts(history: UnitHistory) -> dict[str, str]:
    life = history.lives[-1]
    kind = history.unit_type or history.kind
    return {
        "Type": kind + (" (simulated)" if history.simulated and "simulated" not in kind else ""),
        "State": "in service" if history.state == "running" else history.state,
        "Age": "unknown" if history.damaged else _life_text(life.age, history.life_unit),
        "Starts": f"{len(history.runs):,}",
    }


def _life_text(amount: float, life_unit: str) -> str:
    return f"{amount:,.1f} h" if life_unit == "hours" else f"{amount:,.0f} cycles"


def _answer_facts(history: UnitHistory, answer: LatestAnswer | None) -> tuple[str, str, str]:
    """The remaining life, its interval, and when it was worked out."""
    life = history.lives[-1]
    # An answer from before a failure or an overhaul is about a life that has ended.
    if answer is None or life.outcome != "running" or life.age < answer.age - 1e-6:
        return "–", "–", "not scored" if life.outcome == "running" else "–"
    scored = date_text(answer.scored_at)
    if (run_since := life.age - answer.age) >= 0.05:
        scored += f", has run {_life_text(run_since, answer.life_unit)} since"
    remaining, lower, upper = (
        "" if amount is None else _life_text(amount, answer.life_unit)
        for amount in (answer.rul, answer.lower, answer.upper)
    )
    interval = f"{lower} to {upper}" if lower and upper else f"{lower} or more" if lower else "–"
    if answer.rul is not None and run_since > max(_OUT_OF_DATE_SHARE * answer.rul, 0.05):
        remaining += " (out of date)"
    return remaining or "withheld", interval, scored


async def show_one_unit(store: Store, unit: str) -> None:
    history = await asyncio.to_thread(lambda: store.history(store.known_unit(unit), partial=True))
    answer = read_answer(store.root, history.unit)
    with ui.element("h1"):
        ui.label(history.unit)
    with card("Today"):
        remaining, interval, scored = _answer_facts(history, answer)
        answered = {"Remaining life": remaining, "Interval": interval, "Scored": scored}
        facts(_unit_facts(history) | answered)
        notes = answer.notes if answer and remaining != "–" else []
        for note in filter(
            None, [history.lives[-1].cause, *notes, *history.damaged, *history.conflicts]
        ):
            ui.label(note).classes("hint")
    _runs_table(history.listing[::-1])
    if entries := history.entries[::-1]:
        with ui.element("h1"):
            ui.label("Ledger")
        paged_table(
            ["Entry", "At age", "After start", "Text"],
            len(entries),
            lambda row: [
                entries[row].entry.action,
                _life_text(entries[row].age, history.life_unit),
                str(entries[row].starts),
                entries[row].entry.text or entries[row].entry.unit_type,
            ],
            numbers=["At age", "After start"],
            prose=["Text"],
        )


async def show_all_runs(store: Store) -> None:
    histories = await asyncio.to_thread(_histories, store)
    runs = [each for history in histories for each in history.listing if each.standing != "moved"]
    if not runs:
        raise InputError(f"{store.root} has no runs yet. Record one, or use `daq import`.")
    runs.sort(key=lambda listed: listed.run.header.started_at or "")
    _runs_table(runs[::-1])


def _runs_table(runs: Sequence[ListedRun]) -> None:
    def cells(row: int) -> list[str]:
        listed = runs[row]
        return [listed.unit, str(listed.start or listed.standing), *run_facts(listed).values()]

    def compare() -> None:
        ui.navigate.to(address("/view", *(runs[row["id"]] for row in table.selected)))

    with line():
        with ui.element("h1").classes("grow"):
            ui.label("Runs")
        ui.label(f"Tick 2 to {MAX_OVERLAID} runs to overlay them.").classes("hint")
        button = ui.button("Compare", on_click=compare).props(SOLID)
        button.disable()
    table = paged_table(
        ["Unit", "Start", "Date", "Length", "Records", "Origin", "Ended"],
        len(runs),
        cells,
        lambda row: ui.navigate.to(address("/view", runs[row])),
        numbers=["Start", "Length", "Records"],
        selectable=True,
    )
    table.on_select(lambda: button.set_enabled(2 <= len(table.selected) <= MAX_OVERLAID))


async def show_means(site: Site) -> None:
    rows, status = (await site.feed.request("table"))["rows"], site.feed.status
    if not rows or status is None:
        raise InputError("No step of a profile has settled yet.")
    channels = status["channels"]
    with ui.element("h1"):
        ui.label("Settled means")
    ui.label(wording.progress_text(status["safety"]["profile"])).classes("hint")
    numbers = [f"{name} ({units_text(channels[name]['units'])})" for name in channels]
    numbers = ["Set throttle (%)", "Passes", *numbers]
    paged_table(
        ["Step", *numbers],
        len(rows),
        lambda row: [
            f"{rows[row]['step']} {rows[row]['name']}",
            f"{rows[row]['throttle']:g}",
            f"{rows[row]['passes']:,}",
            *(
                number_text(rows[row]["means"].get(name), channel["units"])
                for name, channel in channels.items()
            ),
        ],
        numbers=numbers,
    )
