"""Modbus requests, each with the form that its reply must have."""

import struct
from typing import NamedTuple

from firmware_protocol import rtu
from firmware_protocol.rtu import Table


class Request(NamedTuple):
    """`message` is the device ID and the PDU. Its reply begins with `reply_head`."""

    message: bytes
    reply_head: bytes
    reply_size: int

    @property
    def function(self) -> int:
        return self.message[1]

    @property
    def is_write(self) -> bool:
        return self.message[1] >= rtu.WRITE_COIL

    def may_draw(self, reply: bytes) -> bool:
        """Whether `reply` could answer this. An exception reply names only the function."""
        if reply[1] & rtu.EXCEPTION_BIT:
            return reply[1] ^ rtu.EXCEPTION_BIT == self.function and len(reply) == 3
        return self.is_served_by(reply)

    def is_served_by(self, reply: bytes) -> bool:
        return len(reply) == self.reply_size and reply.startswith(self.reply_head)


def read_request(device_id: int, table: Table, address: int, count: int) -> Request:
    message = struct.pack(">BBHH", device_id, rtu.READ_FUNCTIONS[table], address, count)
    size = -(-count // 8) if table in rtu.BIT_TABLES else 2 * count
    return Request(message, message[:2] + bytes([size]), 3 + size)


def write_coil(device_id: int, address: int, on: bool) -> Request:
    return _write(struct.pack(">BBHH", device_id, rtu.WRITE_COIL, address, rtu.COIL_ON * on))


def write_register(device_id: int, address: int, data: bytes) -> Request:
    return _write(struct.pack(">BBH2s", device_id, rtu.WRITE_REGISTER, address, data))


def write_registers(device_id: int, address: int, data: bytes) -> Request:
    head = struct.pack(">BBHHB", device_id, rtu.WRITE_REGISTERS, address, len(data) // 2, len(data))
    return _write(head + data)


def _write(message: bytes) -> Request:
    return Request(message, message[:6], 6)


def probes(device_id: int, table: Table, address: int, widest: int) -> list[Request]:
    """Harmless reads whose replies all differ, the likeliest to be served first.

    `widest` is how much is known to be readable at `address`. A probe may be refused: an exception
    reply shows just as well that the device has dealt with all that came before.
    """
    # Some devices serve only whole 32-bit values.
    counts = (1, 9, 17, 25) if table in rtu.BIT_TABLES else (2, 4, 1, 3)
    near = [
        read_request(device_id, table, address, count)
        for count in sorted(counts, key=lambda count: count > widest)
    ]
    others = (other for other in reversed(rtu.READ_FUNCTIONS) if other != table)
    return near + [read_request(device_id, other, address, 1) for other in others]
