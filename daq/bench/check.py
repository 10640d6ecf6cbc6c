"""`daq check`: all that can be learnt of a bench without moving anything."""

from typing import Any

from daq.bench.model import Bench
from daq.sources.base import Finding


def check_bench(bench: Bench, sensor_backend: Any = None) -> list[Finding]:
    findings: list[Finding] = []
    if bench.modbus:
        from daq.sources.modbus.check import check_modbus

        findings += check_modbus(bench, bench.kind, bench.rate_hz, bench.lack_text)
    if bench.has_pi_devices:
        from daq.sources.sensors.check import check_sensors

        findings += check_sensors(bench, sensor_backend)
    has_box = any(device.map for device in bench.modbus)
    if not (has_box or bench.cut or bench.throttle or bench.esc):
        text = "this bench has no output that stops the unit, so a limit is only an alarm"
        findings.append(Finding("warn", "limits", text, "Add a [cut] table."))
    return findings
