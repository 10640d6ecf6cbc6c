"""Merging a device's channels into reads, and turning a reply into values."""

import bisect
import math
import struct
from collections.abc import Sequence
from operator import itemgetter

from daq.channels import Quality
from daq.sources.modbus.requests import read_request
from daq.sources.modbus.settings import Register
from daq.sources.modbus.values import STRUCT_CODES, byte_places
from firmware_protocol import rtu


class Block:
    """One read, and the channels in it, in the order of their addresses."""

    def __init__(self, device_id: int, registers: Sequence[Register]) -> None:
        self.registers = registers
        self.table, self.address = registers[0].table, registers[0].address
        self.count = max(register.end for register in registers) - self.address
        self.request = read_request(device_id, self.table, self.address, self.count)
        self._device_id = device_id
        places = [place for register in registers for place in self._places(register)]
        self._gather = None if places == list(range(2 * self.count)) else itemgetter(*places)
        self._struct = struct.Struct(">" + "".join(STRUCT_CODES[r.value_type] for r in registers))
        meanings = enumerate(_Meaning(register, self.address) for register in registers)
        self._meanings = [(index, meaning) for index, meaning in meanings if not meaning.is_plain]

    def decode(self, data: bytes) -> tuple[list[float], bytes | None]:
        ordered = bytes(self._gather(data)) if self._gather else data
        values = list(self._struct.unpack(ordered))
        flags = None
        for index, meaning in self._meanings:
            values[index], flag = meaning.of(values[index])
            if flag:
                flags = flags or bytearray(len(values))
                flags[index] = flag
        if not math.isfinite(sum(values)):
            flags = flags or bytearray(len(values))
            for index, value in enumerate(values):
                if not math.isfinite(value) and not flags[index]:
                    values[index], flags[index] = math.nan, Quality.SENSOR_FAULT
        return values, bytes(flags) if flags else None

    def split(self) -> list["Block"]:
        """Two reads, parted at the widest gap, and else in the middle."""
        registers = self.registers

        def merit(at: int) -> tuple[int, int]:
            gap = registers[at].address - max(register.end for register in registers[:at])
            return gap, -abs(2 * at - len(registers))

        at = max(range(1, len(registers)), key=merit)
        return [Block(self._device_id, part) for part in (registers[:at], registers[at:])]

    def _places(self, register: Register) -> list[int]:
        offset = register.address - self.address
        if register.table in rtu.BIT_TABLES:
            return [offset // 8] * 2
        return [2 * offset + place for place in byte_places(register.value_type, register.order)]


def plan_reads(device_id: int, registers: Sequence[Register], largest_gap: int) -> list[Block]:
    groups: list[list[Register]] = []
    for register in sorted(registers, key=lambda register: (register.table, register.address)):
        if groups and _can_join(groups[-1], register, largest_gap):
            groups[-1].append(register)
        else:
            groups.append([register])
    return [Block(device_id, group) for group in groups]


def _can_join(group: list[Register], register: Register, largest_gap: int) -> bool:
    most = rtu.MOST_BITS_READ if register.table in rtu.BIT_TABLES else rtu.MOST_REGISTERS_READ
    return (
        register.table == group[0].table
        and register.address - max(member.end for member in group) <= largest_gap
        and register.end - group[0].address <= most
    )


class _Meaning:
    """The way from a channel's raw number to its stored value."""

    def __init__(self, register: Register, block_address: int) -> None:
        code = ">" + STRUCT_CODES[register.value_type]
        self._sentinels = {struct.unpack(code, each)[0] for each in register.sentinels()}
        in_bit_table = register.table in rtu.BIT_TABLES
        self._bit = (register.address - block_address) % 8 if in_bit_table else register.bit
        # 2345 / 10 is 234.5, while 2345 * 0.1 is not.
        divides = (1 / register.scale).is_integer()
        self._times, self._over = (1.0, 1 / register.scale) if divides else (register.scale, 1.0)
        self._offset = register.offset
        self._table = sorted(register.calibration)
        self._low, self._high = register.valid or (-math.inf, math.inf)
        self._unit_scale, self._unit_offset = register.to_stored
        self.is_plain = (
            self._bit is None
            and not (self._sentinels or self._table or register.valid)
            and (register.scale, self._offset, self._unit_scale, self._unit_offset) == (1, 0, 1, 0)
        )

    def of(self, raw: float) -> tuple[float, int]:
        if raw in self._sentinels or not math.isfinite(raw):
            return math.nan, Quality.SENSOR_FAULT
        if self._bit is not None:
            raw = int(raw) >> self._bit & 1
        value = raw * self._times / self._over + self._offset
        if self._table:
            value = self._look_up(value)
        if not self._low <= value <= self._high:
            return math.nan, Quality.OUT_OF_RANGE
        return value * self._unit_scale + self._unit_offset, 0

    def _look_up(self, reading: float) -> float:
        table = self._table
        if not table[0][0] <= reading <= table[-1][0]:
            return math.nan
        above = max(bisect.bisect_left(table, reading, key=itemgetter(0)), 1)
        (low, at_low), (high, at_high) = table[above - 1 : above + 1]
        return at_low + (at_high - at_low) * (reading - low) / (high - low)
