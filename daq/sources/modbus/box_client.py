"""The host's side of the control box's protocol, request by request."""

from collections.abc import Iterable

from daq.sources.modbus.faults import LineError
from daq.sources.modbus.line import Peer
from daq.sources.modbus.requests import Request, probes, read_request, write_registers
from firmware_protocol import registers
from firmware_protocol.codec import (
    Identity,
    Record,
    decode_identity,
    decode_record,
    record_registers,
)
from firmware_protocol.registers import COMMANDS, IDENTITY, RECORD
from firmware_protocol.rtu import Refusal

_NOT_A_BOX = "this is not a control box. List its registers under `channels`, in place of `map`"


class BoxClient:
    """Reads each record only as far as the last of `names`."""

    def __init__(self, peer: Peer, names: Iterable[str]) -> None:
        self._peer, self._device_id = peer, peer.device.device_id
        self._count = record_registers(names)
        self.live = self._record_at(registers.LIVE_ADDRESS)
        self.newest = self._record_at(registers.NEWEST_ADDRESS)
        peer.probes = probes(self._device_id, "input", registers.LIVE_ADDRESS, RECORD.registers)

    def identify(self) -> Identity:
        address, count = registers.IDENTITY_ADDRESS, IDENTITY.registers
        try:
            data = self._peer.read(read_request(self._device_id, "input", address, count))
        except LineError as error:
            if error.code in (Refusal.ILLEGAL_FUNCTION, Refusal.ILLEGAL_ADDRESS):
                raise LineError("wrong_reply", _NOT_A_BOX) from error
            raise
        identity = decode_identity(data)
        if identity.magic != registers.MAGIC:
            raise LineError("wrong_reply", _NOT_A_BOX)
        if identity.version != registers.VERSION:
            raise LineError(
                "wrong_reply",
                f"the box speaks protocol {identity.version}, and this Propbench speaks "
                f"{registers.VERSION}. Upgrade the older one",
            )
        return identity

    def read(self, request: Request) -> Record:
        return decode_record(self._peer.read(request))

    def backlog(self, sequence: int) -> Request:
        return self._record_at(registers.backlog_address(sequence))

    def command(self, first: str, *values: int) -> Request:
        """A write of consecutive commands, the first of which is named."""
        fields = [field for at, field in COMMANDS.placed() if at >= COMMANDS.offset(first)]
        data = b"".join(
            value.to_bytes(2 * field.registers)
            for field, value in zip(fields, values, strict=False)
        )
        return write_registers(self._device_id, COMMANDS.offset(first), data)

    def _record_at(self, address: int) -> Request:
        return read_request(self._device_id, "input", address, self._count)
