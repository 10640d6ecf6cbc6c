"""Frames on the wire. This is the only module that imports pymodbus."""

from collections.abc import Container

from pymodbus.framer.base import FramerRTU, FramerSocket

from firmware_protocol import rtu

CRC_SIZE = 2
_WRITES = (rtu.WRITE_COIL, rtu.WRITE_REGISTER, rtu.WRITE_REGISTERS)
_READS = frozenset(rtu.READ_FUNCTIONS.values())
_RTU, _TCP = FramerRTU(False, None), FramerSocket(False, None)


def rtu_frame(message: bytes) -> bytes:
    return _RTU.intern_encode(message, 0)


def rtu_reply_size(received: bytes, at: int, device_ids: Container[int]) -> int:
    """The size of the frame that would begin at `at`, or 0 where none can."""
    device_id, function, byte_count = received[at : at + 3]
    if device_id not in device_ids:
        return 0
    if function in _READS:
        return 3 + byte_count + CRC_SIZE
    if function in _WRITES:
        return 6 + CRC_SIZE
    return 3 + CRC_SIZE if function & rtu.EXCEPTION_BIT else 0


def tcp_frame(message: bytes, last_transaction: int) -> tuple[bytes, int]:
    transaction = _TCP.next_transaction_id(last_transaction)
    return _TCP.intern_encode(message, transaction), transaction


def take_tcp_frame(received: bytes) -> tuple[int, int, bytes]:
    """The bytes used (0 if more must come), the transaction, and the message (empty if garbled)."""
    used, _, transaction, message = _TCP.intern_decode(received)
    return used, transaction, message
