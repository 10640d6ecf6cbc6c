"""The ways in which a request fails, and the likely cause of each."""

from typing import Literal

from daq.sources.modbus.settings import Device
from firmware_protocol.rtu import Refusal

FaultKind = Literal["silence", "bad_crc", "wrong_reply", "exception", "unplugged"]

_REFUSAL_REMEDIES = {
    Refusal.ILLEGAL_FUNCTION: "The device has no such table: try input for holding, or the reverse",
    Refusal.ILLEGAL_ADDRESS: "Check table and address, which is zero-based: 40001 is holding 0",
    Refusal.ILLEGAL_VALUE: "The device refuses this length or value. Check type and address",
    Refusal.BUSY: "The device is busy. Lower rate_hz if this lasts",
    Refusal.GATEWAY_PATH: "The gateway has no route to this device_id",
    Refusal.GATEWAY_TARGET: "The gateway gets no reply. Check device_id and the serial side",
}


class LineError(Exception):
    """One failed request. `code` is that of an exception reply."""

    def __init__(self, kind: FaultKind, detail: str = "", code: int = 0) -> None:
        super().__init__(kind, detail, code)
        self.kind, self.detail, self.code = kind, detail, code

    def explain(self, device: Device) -> tuple[str, str]:
        """What was seen, and what to do about it."""
        at = "" if device.host else f" at {device.baudrate} 8{device.parity}{device.stopbits}"
        if self.kind == "silence":
            wiring = "" if device.host else "the A/B wires, the baudrate, "
            return f"no reply{at}", f"Check the device's power, {wiring}device_id and timeout_s."
        if self.kind == "bad_crc":
            return f"garbled reply (bad CRC){at}", (
                "Check baudrate and parity; then the termination, the ground wire, and that no "
                "two devices share an ID."
            )
        if self.kind == "exception":
            known = {refusal.value: refusal for refusal in Refusal}.get(self.code)
            name = f" ({known.name.lower().replace('_', ' ')})" if known else ""
            remedy = _REFUSAL_REMEDIES.get(
                known or Refusal.DEVICE_FAILURE, "See the device's manual"
            )
            return f"exception reply {self.code}{name}", f"{remedy}."
        if self.kind == "wrong_reply" and not self.detail:
            return "a reply that does not fit the request", (
                "Raise timeout_s, and check that no other master is on the line."
            )
        return self.detail.removesuffix("."), ""
