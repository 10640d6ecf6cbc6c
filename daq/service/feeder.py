"""The thread that carries the outbox to the writer process, and does all the waiting for it."""

import pickle
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from daq.service.batch import Batch, Receipt
from daq.service.client import DiskStatus
from daq.service.helper import start_helper
from daq.service.sampler import Sampler
from daq.service.sealing import Sealing
from daq.store.spool import row_format, spool_path

# A record is on the disk within this time, plus that of one write.
SYNC_S = 0.5
_IDLE_REPORT_S = 5.0
_STALLED_S = 30.0
_LOW_HOURS = 2.0
# A run's spool and its sealed file exist side by side for a moment.
_SEALING_ROOM = 1.6
_CONFIRM_S = 0.01


class Feeder:
    """A batch is kept until the writer has stored it, so neither a full disk nor the writer's
    death loses it. The writer inherits `journal_lock`, which holds off a new daemon until it ends.
    """

    def __init__(self, root: Path, sampler: Sampler, journal_lock: int, sealing: Sealing) -> None:
        self._root, self._sampler = root, sampler
        self._journal_lock, self._sealing = journal_lock, sealing
        self._writer: subprocess.Popen[bytes] | None = None
        self._unstored = Batch(None, [], [], None)
        self._began_s = self._stored_s = self._journal_stored_s = time.monotonic()
        self._reported_s = -_IDLE_REPORT_S
        self._problem = ""
        self._free_bytes: int | None = None
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="feeder", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout_s: float) -> None:
        self._stopping = True
        self._sampler.outbox_bell.ring()
        self._thread.join(timeout_s)

    def flush(self, timeout_s: float, *, journal_only: bool = False) -> bool:
        """Wait until all that was queued before this call is on the disk."""
        asked_s = time.monotonic()
        self._sampler.outbox_bell.ring()
        while (self._journal_stored_s if journal_only else self._stored_s) < asked_s:
            if time.monotonic() - asked_s > timeout_s:
                return False
            time.sleep(_CONFIRM_S)
        return True

    def status(self) -> DiskStatus:
        bench, now_s = self._sampler.bench, time.monotonic()
        raw_rate = self._sampler.outbox.raw_bytes / max(now_s - self._began_s, 1)
        bytes_per_hour = 3600 * (row_format(len(bench.channels)).size * bench.rate_hz + raw_rate)
        free_bytes, waiting_s = self._free_bytes, max(now_s - self._stored_s - SYNC_S, 0.0)
        stalled = f"no answer for over {_STALLED_S:g} s" if waiting_s > _STALLED_S else ""
        return DiskStatus(
            free_bytes=free_bytes,
            hours_left=None if free_bytes is None else free_bytes / bytes_per_hour / _SEALING_ROOM,
            waiting_s=waiting_s,
            problem=self._problem or stalled,
        )

    def raise_alarms(self) -> None:
        """For a thread that is not stuck on the disk."""
        sampler, disk = self._sampler, self.status()
        problem, hours_left = disk["problem"], disk["hours_left"]
        sampler.set_alarm(
            "disk",
            problem and f"{self._root} cannot be written ({problem}): records wait in memory",
        )
        # The margin keeps the alarm from coming and going as runs are sealed.
        low_hours = _LOW_HOURS * (1.5 if "room" in sampler.alarms else 1)
        is_low = hours_left is not None and hours_left < low_hours
        sampler.set_alarm(
            "room", is_low and f"{self._root} has room for under {_LOW_HOURS:g} hours"
        )
        sampler.set_alarm(
            "overflow",
            sampler.outbox.dropped_records > 0 and "records are being lost: the disk took too long",
        )

    def _run(self) -> None:
        while not self._stopping:
            began_s = time.monotonic()
            self._carry(began_s)
            if self._sealing.is_busy and not (self._sampler.runs.run_id or self._problem):
                self._drop_writer()  # between runs, its memory is better spent on the sealing
            self._sampler.outbox_bell.wait(max(began_s + SYNC_S - time.monotonic(), 0))
        self._drop_writer()

    def _carry(self, now_s: float) -> None:
        is_retry = bool(self._unstored.parts or self._unstored.cursor)
        batch = self._unstored = self._take(is_retry)
        wants_report = self._writer and now_s - self._reported_s > _IDLE_REPORT_S
        if any(batch) or wants_report or self._problem:
            receipt, self._reported_s = self._exchange(batch), now_s
            self._free_bytes = receipt.free_bytes
            self._problem = receipt.runs_problem or receipt.journal_problem
            if receipt.lacks_state:  # a store that was moved away took the cut and the calibration
                with self._sampler.lock:
                    self._sampler.save_state()
        else:
            receipt = Receipt("", "", self._free_bytes)
        if not receipt.journal_problem:
            self._unstored = self._unstored._replace(state=None, log=[])
            self._journal_stored_s = now_s
        if not receipt.runs_problem:
            self._unstored = self._unstored._replace(parts=[], cursor=None)
            for part in batch.parts:
                if "end_reason" in part.facts:
                    self._sealing.add(spool_path(self._root, part.run_id))
        if is_retry and not self._problem:
            self._sampler.outbox_bell.ring()
        elif not any(self._unstored):
            self._stored_s = now_s

    def _take(self, is_retry: bool) -> Batch:
        state, log, parts, cursor = self._unstored
        outbox = self._sampler.outbox
        with self._sampler.lock:
            self._sampler.catch_up()
            state, outbox.state = outbox.state or state, None
            if not log:
                log = list(outbox.log)
                outbox.log.clear()
            if not is_retry:
                parts, cursor = self._sampler.runs.take()
        return Batch(state, log, parts, cursor)

    def _exchange(self, batch: Batch) -> Receipt:
        try:
            writer = self._writer = self._writer or start_helper(
                "writer",
                self._root,
                self._sampler.bench.name,
                self._journal_lock,
                keep=[self._journal_lock],
            )
            assert writer.stdin and writer.stdout
            pickle.dump(batch, writer.stdin)
            writer.stdin.flush()
            receipt: Receipt = pickle.load(writer.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._drop_writer()
            problem = "the writer process ended"
            return Receipt(problem, problem, self._free_bytes)
        return receipt

    def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(OSError):
                writer.communicate()
