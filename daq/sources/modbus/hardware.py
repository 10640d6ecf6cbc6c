"""From the bench file's Modbus tables to sources and outputs."""

from daq.sources.base import Hardware
from daq.sources.modbus.box_station import BoxStation
from daq.sources.modbus.bus import Bus
from daq.sources.modbus.line import Line, Peer
from daq.sources.modbus.map_station import MapStation, OutputStation
from daq.sources.modbus.outputs import BoxOutput, LineOutput, RegisterCut, RegisterThrottle
from daq.sources.modbus.requests import probes
from daq.sources.modbus.settings import Device, ModbusSections
from daq.sources.modbus.station import Station


def modbus_hardware(
    sections: ModbusSections, kind: str, rate_hz: float, box_has_throttle: bool
) -> Hardware:
    hardware = Hardware()
    channels = {channel.name: channel for channel in sections.modbus_channels(kind)}
    for devices in devices_by_line(sections):
        line = Line(devices)
        stations = [make_station(sections, kind, peer, rate_hz) for peer in line.peers.values()]
        outputs = [out for each in stations for out in _outputs(sections, each, box_has_throttle)]
        outputs.sort(key=lambda output: not output.can_cut)
        names = (name for station in stations for name in station.names)
        hardware.sources.append(Bus(line, stations, outputs, [channels[name] for name in names]))
        hardware.outputs += outputs
    return hardware


def devices_by_line(sections: ModbusSections) -> list[list[Device]]:
    lines: dict[str, list[Device]] = {}
    for device in dict.fromkeys([*sections.modbus, *sections.driven_devices()]):
        lines.setdefault(device.line_key, []).append(device)
    return list(lines.values())


def make_station(
    sections: ModbusSections, kind: str, peer: Peer, box_rate_hz: float | None
) -> Station:
    device = peer.device
    if device.map:
        return BoxStation(peer, sections.names_of(device, kind), box_rate_hz)
    if device.channels:
        return MapStation(peer)
    target = sections.driven_devices()[device]
    return OutputStation(peer, probes(device.device_id, target.table, target.address, 1))


def _outputs(
    sections: ModbusSections, station: Station, box_has_throttle: bool
) -> list[LineOutput]:
    if isinstance(station, BoxStation):
        return [BoxOutput(station, box_has_throttle)]
    outputs: list[LineOutput] = []
    if sections.cut and sections.device_of(sections.cut) == station.peer.device:
        outputs.append(RegisterCut(station, sections.cut))
    if sections.throttle and sections.device_of(sections.throttle) == station.peer.device:
        outputs.append(RegisterThrottle(station, sections.throttle))
    return outputs
