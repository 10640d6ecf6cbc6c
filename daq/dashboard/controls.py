"""The cards beside the live values: the unit, the throttle, notes and health."""

import asyncio
import contextlib
import secrets
from datetime import datetime
from functools import partial

from nicegui import background_tasks, ui

from daq.dashboard.frame import Frame
from daq.dashboard.layout import FIELD, QUIET, SOLID, ErrorLine, NoticeList, card, line
from daq.dashboard.site import Site
from daq.errors import PropbenchError
from daq.safety.supervisor import LEASE_S
from daq.service import wording
from daq.service.client import Status

_NUDGE_PERCENT = 5
# Only what is zero at rest. A slip of the finger must not shift a temperature under its limit.
_TARED = ("thrust", "torque", "current", "fuel_flow")


class UnitCard:
    def __init__(self, frame: Frame, site: Site, status: Status) -> None:
        self._frame = frame
        self._recording = False
        with card("Unit") as self._records:
            with line():
                self._unit = ui.input(placeholder="Unit ID").props(FIELD).classes("grow")
                with self._unit.add_slot("append"), ui.icon("arrow_drop_down").classes("opener"):
                    menu = ui.menu()
                menu.on("before-show", lambda: self._list_units(menu, site))
                self._unit.on("keydown.enter", self._arm)
                self._arm_button = ui.button("Arm", on_click=self._arm).props(SOLID)
                self._disarm = ui.button("Disarm", on_click=lambda: frame.send("disarm"))
                self._disarm.props(QUIET)
            with line():
                self._record = ui.button(on_click=self._toggle_record).props(QUIET).classes("grow")
                if tared := [name for name in _TARED if name in status["channels"]]:
                    self._build_tare(tared)

    def _build_tare(self, names: list[str]) -> None:
        choices = [[name] for name in names] + ([names] if len(names) > 1 else [])
        with ui.dropdown_button("Tare", auto_close=True).props(QUIET).classes("grow"):
            for choice in choices:
                ui.item(
                    ", ".join(choice), on_click=partial(self._frame.send, "tare", channels=choice)
                )

    def update(self, status: Status) -> None:
        armed, run = status["unit"] is not None, status["run"]
        if armed:
            self._unit.value = status["unit"]
        self._unit.enabled = self._arm_button.visible = not armed
        self._disarm.visible = armed
        self._disarm.enabled = self._record.enabled = (
            armed and not status["safety"]["holds_throttle"]
        )
        self._recording = run is not None
        self._record.text = "End run" if run else "Record now"
        self._records.text = f"{run['records']:,} records" if run else ""

    async def _list_units(self, menu: ui.menu, site: Site) -> None:
        with menu.clear(), ErrorLine().attempt():
            units = await asyncio.to_thread(site.store.units)
            for unit in units:
                ui.menu_item(unit, lambda chosen=unit: self._unit.set_value(chosen))
            if not units:
                ui.menu_item("Type an ID to add the first unit")

    async def _arm(self) -> None:
        await self._frame.send("arm", unit=(self._unit.value or "").strip())

    async def _toggle_record(self) -> None:
        await self._frame.send("record", start=not self._recording)


class ThrottleCard:
    """A manual throttle that the daemon closes unless this page keeps renewing its lease."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._lease = secrets.token_hex(8)
        self._renewing = False
        self._target_percent = 0.0
        self._in_order = asyncio.Lock()
        with card("Throttle") as self._actual:
            self._slider = ui.slider(min=0, max=100, value=0).props("label thumb-size=26px")
            # Only a release counts: the slider also moves to follow the daemon.
            self._slider.on("change", lambda event: self._set(event.args))
            with line():
                self._buttons = [
                    ui.button("Close", on_click=lambda: self._set(0)),
                    ui.button(f"−{_NUDGE_PERCENT}", on_click=lambda: self._nudge(-1)),
                    ui.button(f"+{_NUDGE_PERCENT}", on_click=lambda: self._nudge(1)),
                ]
                for button in self._buttons:
                    button.props(QUIET).classes("grow")
            self._hint = ui.label().classes("hint")

    def update(self, status: Status) -> None:
        safety = status["safety"]
        self._actual.text = f"{safety['throttle_percent']:.0f}%"
        if safety["target_percent"] != self._target_percent:
            self._slider.value = self._target_percent = safety["target_percent"]
        blocked = wording.throttle_block(status)
        self._hint.text = blocked or "It closes if you leave this page."
        for control in (self._slider, *self._buttons):
            control.enabled = not blocked

    async def _nudge(self, direction: int) -> None:
        await self._set(min(max((self._slider.value or 0) + direction * _NUDGE_PERCENT, 0), 100))

    async def _set(self, percent: float) -> None:
        self._slider.value = percent
        send = self._frame.send_if_watched if percent else self._frame.send
        async with self._in_order:
            accepted = await send("throttle", percent=percent, lease=self._lease)
        if not accepted:
            self._slider.value = self._target_percent
        elif not self._renewing:
            self._renewing = True
            background_tasks.create(self._renew(), name="throttle lease")

    async def _renew(self) -> None:
        while self._renewing:
            await asyncio.sleep(LEASE_S / 6)
            async with self._in_order:
                self._renewing = False
                if self._frame.is_watched and not self._slider.is_deleted:
                    with contextlib.suppress(PropbenchError):
                        reply = await self._frame.feed.request("renew", lease=self._lease)
                        self._renewing = reply["held"]


class NotesCard:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        with card("Notes and events"):
            with line():
                self._text = ui.input(placeholder="Add a note").props(FIELD).classes("grow")
                self._text.on("keydown.enter", self._add)
                ui.button("Add", on_click=self._add).props(QUIET)
            self._log = NoticeList("log")

    def update(self, status: Status) -> None:
        self._log.show(
            [
                wording.event_notice(
                    f"{datetime.fromisoformat(entry['at']).astimezone():%H:%M:%S}",
                    entry["type"],
                    entry["text"],
                )
                for entry in reversed(self._frame.feed.log)
            ]
        )

    async def _add(self) -> None:
        if self._text.value and await self._frame.send("note", text=self._text.value):
            self._text.value = ""


class HealthCard:
    def __init__(self) -> None:
        with card("Links and disk"):
            self._lines = NoticeList("health")

    def update(self, status: Status) -> None:
        self._lines.show(wording.health(status))
