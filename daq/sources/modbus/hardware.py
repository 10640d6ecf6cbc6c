"""From the bench file's Modbus tables to sources and outputs."""

from typing import TYPE_CHECKING

from daq.sources.base import Hardware
from daq.sources.modbus.box_station import BoxStation
from daq.sources.modbus.bus import Bus
from daq.sources.modbus.line import Line, Peer
from daq.sources.modbus.map_station import MapStation, OutputStation
from daq.sources.modbus.outputs import BoxOutput, LineOutput, RegisterCut, RegisterThrottle
from daq.sources.modbus.requests import probes
from daq.sources.modbus.settings import Device
from daq.sources.modbus.station import Station

if TYPE_CHECKING:
    from daq.bench.model import Bench


def modbus_hardware(bench: "Bench") -> Hardware:
    hardware = Hardware()
    channels = {channel.name: channel for channel in bench.modbus_channels(bench.kind)}
    for devices in devices_by_line(bench):
        line = Line(devices)
        stations = [make_station(bench, peer, bench.rate_hz) for peer in line.peers.values()]
        outputs = [output for station in stations for output in _outputs(bench, station)]
        outputs.sort(key=lambda output: not output.can_cut)
        names = (name for station in stations for name in station.names)
        hardware.sources.append(Bus(line, stations, outputs, [channels[name] for name in names]))
        hardware.outputs += outputs
    return hardware


def devices_by_line(bench: "Bench") -> list[list[Device]]:
    driven = [bench.device_of(target) for target in (bench.cut, bench.throttle) if target]
    lines: dict[str, list[Device]] = {}
    for device in dict.fromkeys([*bench.modbus, *driven]):
        lines.setdefault(device.line_key, []).append(device)
    return list(lines.values())


def make_station(bench: "Bench", peer: Peer, box_rate_hz: float | None) -> Station:
    device = peer.device
    if device.map:
        return BoxStation(peer, bench.names_of(device, bench.kind), box_rate_hz)
    if device.channels:
        return MapStation(peer)
    target = next(t for t in (bench.cut, bench.throttle) if t and bench.device_of(t) == device)
    return OutputStation(peer, probes(device.device_id, target.table, target.address, 1))


def _outputs(bench: "Bench", station: Station) -> list[LineOutput]:
    if isinstance(station, BoxStation):
        # Without a trigger, nothing would show that an open throttle turns anything.
        can_throttle = bench.trigger is not None and not (bench.throttle or bench.esc)
        return [BoxOutput(station, can_throttle)]
    outputs: list[LineOutput] = []
    if bench.cut and bench.device_of(bench.cut) == station.peer.device:
        outputs.append(RegisterCut(station, bench.cut))
    if bench.throttle and bench.device_of(bench.throttle) == station.peer.device:
        outputs.append(RegisterThrottle(station, bench.throttle))
    return outputs
