"""Modbus RTU on a serial port, read by length against a monotonic deadline."""

import contextlib
import errno
import os
import select
import termios
import time
from collections.abc import Collection, Sequence
from functools import lru_cache

import serial

from daq.errors import DeviceError, RefusedError
from daq.sources.modbus.framing import CRC_SIZE, rtu_frame, rtu_reply_size
from daq.sources.modbus.port import Port
from daq.sources.modbus.requests import Request
from firmware_protocol import rtu

# USB adapters deliver in batches 16 ms apart, so a shorter pause does not end a frame.
_BATCH_S = 0.025
_LONGEST_FRAME = 256
_CFLAG = 2
_REMEDIES = {
    errno.ENOENT: "no such port. Plug the adapter in, and look under /dev/serial/by-id/",
    errno.EACCES: "permission denied. Add this user to the dialout group, and log in again",
}
_framed = lru_cache(maxsize=256)(rtu_frame)


class SerialPort(Port):
    def __init__(
        self, path: str, baudrate: int, parity: str, stopbits: int, device_ids: Collection[int]
    ) -> None:
        super().__init__()
        self._serial = serial.Serial(None, baudrate, parity=parity, stopbits=stopbits)
        # The lock is taken before any setting is touched, so a refused program does no harm.
        self._serial.port, self._serial.exclusive = path, True
        self._device_ids = frozenset(device_ids)
        self._character_s = rtu.character_s(baudrate, parity, stopbits)
        self._gap_s = rtu.frame_gap_s(baudrate, parity, stopbits)
        self._descriptor = -1
        self._heard_s = 0.0
        self._received = self._frame = self._echo = self._head = b""
        self._size = 0

    def open(self) -> None:
        port = self._serial
        try:
            port.open()
        except serial.SerialException as error:
            if error.errno in (errno.EAGAIN, errno.EBUSY):
                raise RefusedError(
                    f"{port.port} is in use by another program, such as a running daemon. "
                    "Stop that first, or ask it with `daq status`."
                ) from error
            reason = os.strerror(error.errno) if error.errno else "not a serial port"
            raise DeviceError(f"{port.port}: {_REMEDIES.get(error.errno or 0, reason)}.") from error
        except (termios.error, OSError, ValueError) as error:
            raise DeviceError(
                f"{port.port} refuses {port.baudrate} 8{port.parity}{port.stopbits}. "
                'A pseudo-terminal or a Pi\'s mini UART needs parity = "N".'
            ) from error
        self._descriptor = port.fileno()
        with contextlib.suppress(termios.error, ValueError):
            # An Arduino resets when DTR rises. Left high, it outlasts a restart of the daemon.
            settings = termios.tcgetattr(self._descriptor)
            settings[_CFLAG] &= ~termios.HUPCL
            termios.tcsetattr(self._descriptor, termios.TCSANOW, settings)
            port.set_low_latency_mode(True)
        self._poller.register(self._descriptor, select.POLLIN)
        self.is_open, self._heard_s = True, time.monotonic()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._poller.unregister(self._descriptor)
            self._serial.close()

    def wire_s(self, request: Request) -> float:
        characters = len(request.message) + request.reply_size + 2 * CRC_SIZE
        return characters * self._character_s + 2 * self._gap_s

    def wait_until_free(self) -> Sequence[bytes]:
        late: list[bytes] = []
        began_s = now_s = time.monotonic()
        while True:
            if (wait_s := self._heard_s + self._gap_s - now_s) > 0:
                time.sleep(wait_s)
            if not self._poller.poll(0):
                return late
            self._read()
            late += self._take_replies()
            now_s = self._heard_s
            if now_s - began_s > _LONGEST_FRAME * self._character_s:
                return late

    def send(self, request: Request) -> None:
        frame = self._frame = _framed(request.message)
        # A single write's reply is a copy of it, so only reads can show that the adapter echoes.
        self._echo = frame if self.echoes or request.reply_head != request.message else b""
        self._head, self._size = request.reply_head, request.reply_size + CRC_SIZE
        self._received, self.garbled = b"", False
        try:
            os.write(self._descriptor, frame)
        except BlockingIOError:
            # Nobody reads the far end. Old commands must not be waiting when somebody does.
            self._serial.reset_output_buffer()

    def receive(self, due_s: float, deadline_s: float) -> Sequence[bytes]:
        while self._await_bytes(due_s, deadline_s):
            self._read()
            if replies := self._take_replies():
                return replies
            missing = self._size - len(self._received)
            if self._heard_s > deadline_s:
                break
            if missing <= 0:
                deadline_s = min(
                    deadline_s, self._heard_s + _BATCH_S + self._size * self._character_s
                )
            elif self._received.startswith(self._head):
                # One more read then gets the rest, in place of a wake-up for every few bytes.
                time.sleep(missing * self._character_s)
        self.garbled |= bool(self._received)
        return ()

    def draws_reply(self, frame: bytes, wait_s: float) -> bool:
        """Whether anything but an echo follows these bytes, which need not be a valid frame."""
        self.wait_until_free()
        os.write(self._descriptor, frame)
        self._received = b""
        time.sleep(len(frame) * self._character_s + wait_s)
        if self._poller.poll(0):
            self._read()
        return self._received not in (b"", frame)

    def _read(self) -> None:
        chunk = os.read(self._descriptor, 4096)
        if not chunk:
            raise OSError(errno.EIO, "the port has gone")
        self._received = self._received[-2 * _LONGEST_FRAME :] + chunk
        self._heard_s = time.monotonic()

    def _take_replies(self) -> list[bytes]:
        received = self._received
        is_as_asked = len(received) == self._size and received.startswith(self._head)
        if is_as_asked and not received.startswith(self._frame) and rtu.is_intact(received):
            self._received = b""
            return [received[:-CRC_SIZE]]
        replies, at, used = [], 0, 0
        while at + 3 <= len(received):
            # An echo comes first: with a stray zero after it, its CRC would pass for a reply's.
            if self._echo and received.startswith(self._echo, at):
                used = at = at + len(self._echo)
                self.echoes, self._echo = True, b""
                continue
            end = at + rtu_reply_size(received, at, self._device_ids)
            if at < end <= len(received) and rtu.is_intact(received[at:end]):
                replies.append(received[at : end - CRC_SIZE])
                used = at = end
            elif end > len(received) and received.startswith(self._head, at):
                break
            else:
                at += 1
        self._received = received[used:]
        return replies
