"""The obvious script: read floats with pymodbus, append them to HDF5 and flush."""

import struct
import sys
import time

import h5py
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ModbusException

from firmware_protocol.rtu import frame_gap_s

_REGISTERS_PER_READ = 124


def read_lengths(channels: int) -> dict[int, int]:
    """The fewest reads that fetch so many floats: each one's address and length."""
    firsts = range(0, 2 * channels, _REGISTERS_PER_READ)
    return {first: min(_REGISTERS_PER_READ, 2 * channels - first) for first in firsts}


def main(port: str, baudrate: int, channels: int, rate_hz: float, seconds: float) -> None:
    """Prints the records stored per second, and the CPU seconds for each, without the launch."""
    with (
        ModbusSerialClient(port, baudrate=baudrate, timeout=0.1) as client,
        h5py.File(f"{port}.h5", "w") as file,
    ):
        table = file.create_dataset(
            "records", (0, 1 + channels), "f8", maxshape=(None, 1 + channels)
        )
        reads, gap_s = read_lengths(channels), frame_gap_s(baudrate)
        began_s = free_s = time.monotonic()
        cpu_s = time.process_time()
        while time.monotonic() < began_s + seconds:
            free_s = max(free_s, began_s + len(table) / rate_hz)
            registers: list[int] = []
            try:
                for first, count in reads.items():
                    time.sleep(max(free_s - time.monotonic(), 0))
                    registers += client.read_input_registers(first, count=count).registers
                    free_s = time.monotonic() + gap_s  # which pymodbus leaves out
            except ModbusException:
                continue
            values = struct.unpack(f">{channels}f", struct.pack(f">{2 * channels}H", *registers))
            table.resize(len(table) + 1, axis=0)
            table[-1] = (time.time(), *values)
            file.flush()
        print(len(table) / (time.monotonic() - began_s), (time.process_time() - cpu_s) / len(table))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]), float(sys.argv[5]))
