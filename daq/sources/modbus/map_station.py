"""A device whose register map is in the bench file."""

from collections.abc import Sequence

from daq.sources.modbus.blocks import Block, plan_reads
from daq.sources.modbus.faults import LineError
from daq.sources.modbus.line import Peer
from daq.sources.modbus.requests import Request, probes
from daq.sources.modbus.station import Station
from firmware_protocol.rtu import Refusal

_TOO_WIDE = (Refusal.ILLEGAL_ADDRESS, Refusal.ILLEGAL_VALUE)


class MapStation(Station):
    def __init__(self, peer: Peer) -> None:
        device = peer.device
        self.blocks = plan_reads(device.device_id, device.channels, device.largest_gap)
        super().__init__(peer, tuple(each.name for b in self.blocks for each in b.registers))
        # The reads that failed in the last poll.
        self.errors: list[tuple[Block, LineError]] = []
        widest = max(self.blocks, key=lambda block: block.count)
        heads = [request.reply_head for request in self.reads]
        peer.probes = sorted(
            probes(device.device_id, widest.table, widest.address, widest.count),
            key=lambda probe: probe.reply_head in heads,
        )

    @property
    def reads(self) -> Sequence[Request]:
        return [block.request for block in self.blocks]

    def poll(self, due_s: float) -> None:
        self.link.polls += 1
        self.errors = []
        values: list[float] = []
        flags = b""
        at = 0
        while at < len(self.blocks):
            block = self.blocks[at]
            try:
                part, part_flags = block.decode(self._read(block))
            except LineError as error:
                if error.code in _TOO_WIDE and len(block.registers) > 1:
                    self.blocks[at : at + 1] = block.split()
                    continue
                self.count(error)
                self.errors.append((block, error))
                # After a timeout the other reads would be too late for this poll.
                lost = len(block.registers) if error.code else len(self.names) - len(values)
                part, part_flags = list(self._all_missed[0][:lost]), self._all_missed[1][:lost]
                at = at if error.code else len(self.blocks)
            if part_flags:
                flags = flags.ljust(len(values), b"\0") + part_flags
            values += part
            at += 1
        self._sink.reading(
            self.names, due_s, values, flags.ljust(len(values), b"\0") if flags else None
        )
        if self.errors:
            block, last = self.errors[-1]
            self._failed(last, f"{block.registers[0].name}: " if last.code else "")
        else:
            self._answered()

    def skip(self, due_s: float) -> None:
        self._sink.reading(self.names, due_s, *self._all_missed)

    def _read(self, block: Block) -> bytes:
        try:
            return self.peer.read(block.request)
        except LineError as error:
            if error.code not in _TOO_WIDE or len(block.registers) == 1:
                raise
        # A split lasts, so one stray refusal is not enough for it.
        return self.peer.read(block.request)


class OutputStation(Station):
    """A device with an output and no channels. It is probed, so that its loss is known in time."""

    def __init__(self, peer: Peer, output_probes: list[Request]) -> None:
        super().__init__(peer, ())
        peer.probes = output_probes
        self._probe = output_probes[0]

    @property
    def reads(self) -> Sequence[Request]:
        return [self._probe]

    def poll(self, due_s: float) -> None:
        self.link.polls += 1
        try:
            self.peer.read(self._probe)
        except LineError as error:
            if not error.code or error.code >= Refusal.GATEWAY_PATH:
                self.count(error)
                self._failed(error)
                return
        self._answered()

    def skip(self, due_s: float) -> None:
        """It has nothing to deliver."""
