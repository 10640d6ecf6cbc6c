"""The obvious script: read 40 registers with pymodbus at 20 Hz, append to HDF5 and flush."""

import struct
import sys
import time

import h5py
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ModbusException

REGISTERS, RATE_HZ = 40, 20


def main(port: str, path: str, seconds: float) -> None:
    """Prints the CPU seconds per stored record, without the launch."""
    with (
        ModbusSerialClient(port, baudrate=115200, timeout=0.1) as client,
        h5py.File(path, "w") as file,
    ):
        width = 1 + REGISTERS // 2
        table = file.create_dataset("records", (0, width), "f8", maxshape=(None, width))
        began_s, cpu_s = time.monotonic(), time.process_time()
        for count in range(round(seconds * RATE_HZ)):
            time.sleep(max(began_s + count / RATE_HZ - time.monotonic(), 0))
            try:
                registers = client.read_input_registers(0, count=REGISTERS).registers
            except ModbusException:
                continue
            values = struct.unpack(f">{width - 1}f", struct.pack(f">{REGISTERS}H", *registers))
            table.resize(len(table) + 1, axis=0)
            table[-1] = (time.time(), *values)
            file.flush()
        print((time.process_time() - cpu_s) / len(table))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
