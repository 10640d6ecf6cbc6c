"""The operator's page: live values beside the controls."""

import time

from nicegui import ui

from daq.dashboard.controls import HealthCard, NotesCard, ThrottleCard, UnitCard
from daq.dashboard.feed import HISTORY_S
from daq.dashboard.frame import Frame
from daq.dashboard.profile_card import ProfileCard
from daq.dashboard.readouts import CHART_BINS, CHART_PERIOD_S, Readouts
from daq.dashboard.site import Site
from daq.service import wording
from daq.service.client import Status
from daq.store.thinning import envelope


def show_live(site: Site, frame: Frame) -> None:
    frame.on_beat = _LiveView(site, frame).update
    frame.on_beat()


class _LiveView:
    def __init__(self, site: Site, frame: Frame) -> None:
        self._site, self._frame = site, frame
        self._box = ui.element()
        self._built_for: object = None
        self._charted_s = 0.0

    def update(self) -> None:
        if self._box.is_deleted:  # the next page is about to be built
            return
        feed = self._site.feed
        status = feed.status
        # The daemon may come back with another bench file.
        shape = (_units(status), status["safety"]["has_throttle"]) if status else feed.problem
        if shape != self._built_for:
            self._built_for = shape
            with self._box.clear():
                self._build(status)
        if status is None:
            return
        levels = wording.alarm_levels(status)
        for name, channel in status["channels"].items():
            fault = wording.fault_text(channel)
            self._readouts.show_value(name, channel["value"], levels.get(name, "ok"), fault)
        for card in self._cards:
            card.update(status)
        if (now_s := time.monotonic()) - self._charted_s >= CHART_PERIOD_S:
            self._charted_s = now_s
            thinned = envelope(feed.recent(), HISTORY_S / CHART_BINS)
            self._readouts.show_history(thinned, now_s, HISTORY_S)

    def _build(self, status: Status | None) -> None:
        site, frame = self._site, self._frame
        if status is None:
            with ui.element().classes("card empty"):
                ui.label(site.feed.problem)
                ui.link("Browse the stored runs meanwhile", "/runs")
            return
        with ui.element().classes("bench-view live"):
            self._readouts = Readouts(_units(status))
            with ui.element("aside"):
                self._cards: list[UnitCard | ThrottleCard | ProfileCard | NotesCard | HealthCard]
                self._cards = [UnitCard(frame, site, status)]
                if status["safety"]["has_throttle"]:
                    self._cards += [ThrottleCard(frame), ProfileCard(frame, site.profiles)]
                self._cards += [NotesCard(frame), HealthCard()]


def _units(status: Status) -> dict[str, str]:
    return {name: channel["units"] for name, channel in status["channels"].items()}
