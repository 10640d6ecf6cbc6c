"""Choosing, running and following a profile, and its table of settled means."""

import asyncio
from pathlib import Path
from typing import Any

from nicegui import ui

from daq.dashboard.frame import Frame
from daq.dashboard.layout import FIELD, QUIET, SOLID, card, line
from daq.errors import PropbenchError
from daq.safety.profile_file import plan_profile, read_profile
from daq.service import wording
from daq.service.client import Status


class ProfileCard:
    def __init__(self, frame: Frame, folder: Path) -> None:
        self._frame, self._folder = frame, folder
        # The profile that Run starts is the one whose plan is shown, even if its file changes.
        self._planned: dict[str, Any] = {}
        self._slew_percent_per_s = 1.0
        with card("Profile") as self._percent:
            with line() as self._chooser:
                self._choice = ui.select(self._names(), label="Profile file", on_change=self._load)
                self._choice.props(f"{FIELD} behavior=menu").classes("grow")
                self._choice.on("popup-show", lambda: self._choice.set_options(self._names()))
                # Choosing the same file again fires no change, and must take in its edits.
                self._choice.on("popup-hide", self._load)
                self._run = ui.button("Run", on_click=self._start).props(SOLID)
            hint = "" if self._choice.options else f"Put profile files in {folder.resolve()}"
            self._plan = ui.label(hint).classes("hint")
            with ui.element().classes("stack") as self._latest:
                self._bar = ui.linear_progress(show_value=False, size="8px").props("rounded")
                self._progress = ui.label().classes("progress")
                with line():
                    self._resume = ui.button("Resume").props(QUIET)
                    self._resume.on_click(lambda: frame.send_if_watched("resume"))
                    self._abort = ui.button("Abort", on_click=lambda: frame.send("abort"))
                    self._abort.props(SOLID)
                    ui.link("Settled means", "/means")

    def update(self, status: Status) -> None:
        progress = status["safety"]["profile"]
        state = progress["state"] if progress else None
        free = not wording.throttle_block(status)
        self._slew_percent_per_s = status["safety"]["slew_percent_per_s"]
        self._abort.visible = state == "running"
        self._chooser.visible = self._plan.visible = state != "running"
        self._run.enabled = free and self._is_planned
        self._resume.visible, self._resume.enabled = state == "stopped", free
        self._latest.visible = progress is not None
        if progress:
            self._bar.value = round(progress["fraction"], 3)
            self._percent.text = f"{int(100 * progress['fraction'])}% done"
            self._progress.text = wording.progress_text(progress)

    @property
    def _is_planned(self) -> bool:
        return bool(self._planned) and self._planned["name"] == self._choice.value

    def _names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.toml"))

    async def _load(self) -> None:
        if (name := self._choice.value) is None:
            return
        try:
            profile = await asyncio.to_thread(read_profile, self._folder / f"{name}.toml")
            plan = await asyncio.to_thread(plan_profile, profile, self._slew_percent_per_s)
            planned, text = {"name": name, "profile": profile}, wording.plan_text(plan)
        except PropbenchError as error:
            planned, text = {}, str(error)
        if name == self._choice.value:
            self._planned, self._plan.text = planned, text

    async def _start(self) -> None:
        if self._is_planned:
            await self._frame.send_if_watched("profile", **self._planned)
