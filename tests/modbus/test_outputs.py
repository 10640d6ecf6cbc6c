import struct
import time

import pytest

from daq.sim.box.faults import parse_fault
from daq.sources.base import Demand
from firmware_protocol import rtu

RPM = {"name": "rpm", "address": 0, "type": "u16"}
CUT = '[cut]\ndevice_id = {}\ntable = "coil"\naddress = 3\nvalue = 1\n'
THROTTLE = """
[throttle]
address = 7
range = [1000, 2000]
safe = 900
watchdog = { timeout_s = 1.0, address = 8, value = 85 }
"""


@pytest.fixture
def device(wire):
    device = wire.devices[1]
    device.set("input", 0, bytes(2))
    device.set("coil", 3, bytes(1))
    device.set("holding", 7, struct.pack(">2H", 1500, 0))
    return device


def test_a_cut_is_the_next_frame_after_the_reading_that_called_for_it(
    wire, device, device_table, make_host
):
    wire.devices[2] = device
    second = device_table(RPM | {"name": "other"}, device_id=2, timeout_s=5)
    host = make_host(device_table(RPM, timeout_s=5) + second + CUT.format(2))
    writes_at_each_read = []
    device.before_read = lambda *read: writes_at_each_read.append(len(device.writes))
    host.on_reading = lambda: host.demand(Demand(cut=True))
    host.poll()
    assert writes_at_each_read == [0, 1]
    assert host.outputs[0].cut_confirmed
    host.on_reading = lambda: None
    host.until(lambda: device.tables["coil"][3] == 0, Demand())


def test_an_echo_does_not_confirm_a_cut(wire, device, device_table, make_host):
    wire.faults["echo"] = parse_fault("echo")
    host = make_host(device_table(RPM, timeout_s=0.03) + CUT.format(9))
    [cut] = host.outputs
    host.read()
    host.until(lambda: cut.failures > 3, Demand(cut=True))
    assert not cut.cut_confirmed
    assert host.read() == {"rpm": 0}
    wire.devices[9] = device
    host.until(lambda: cut.cut_confirmed)
    assert device.tables["coil"][3] == 1


def test_a_throttle_starts_safe_follows_demand_and_closes_on_a_cut(device, device_table, make_host):
    host = make_host(device_table(RPM) + THROTTLE)
    holding, [throttle] = device.tables["holding"], host.outputs
    host.until(lambda: holding[7] == 900)
    host.until(lambda: holding == {7: 1250, 8: 85}, Demand(25))
    host.until(lambda: throttle.cut_confirmed, Demand(cut=True))
    assert holding[7] == 900


def test_a_throttle_closes_when_the_demands_stop(device, device_table, make_host):
    host = make_host(device_table(RPM) + THROTTLE)
    holding = device.tables["holding"]
    host.until(lambda: holding[7] == 1800, Demand(80))
    host.until(lambda: holding[7] == 900)
    assert host.outputs[0].tripped


def test_a_dead_cut_device_does_not_hold_up_the_throttle(device, device_table, make_host):
    host = make_host(device_table(RPM) + CUT.format(9) + THROTTLE)
    holding = device.tables["holding"]
    host.until(lambda: holding[7] == 1800, Demand(80))
    host.until(lambda: holding[7] == 900, Demand(cut=True))
    assert not host.outputs[0].cut_confirmed


def test_polls_go_on_while_both_outputs_are_unanswered(wire, device, device_table, make_host):
    host = make_host(device_table(RPM, timeout_s=0.11) + CUT.format(1) + THROTTLE)
    wire.devices.clear()
    host.until(lambda: host.flags["rpm"], Demand(cut=True))
    assert [output.failures for output in host.outputs] == [3, 3]


def test_a_device_without_the_single_write_gets_the_other(
    device, device_table, make_host, monkeypatch
):
    monkeypatch.setattr(
        rtu,
        "answer",
        lambda device, request, answer=rtu.answer: (
            b"\x01\x86\x01" if request[1] == 6 else answer(device, request)
        ),
    )
    host = make_host(device_table(RPM) + "[cut]\naddress = 7\nvalue = 0")
    host.until(lambda: host.outputs[0].cut_confirmed, Demand(cut=True))
    assert device.tables["holding"][7] == 0


def test_an_echo_does_not_confirm_a_cut_on_a_port_that_came_late(wire, device_table, make_host):
    wire.faults["echo"] = parse_fault("echo")
    wire.devices.clear()
    path, late = wire.link.path, wire.link.path.with_name("late")
    table = device_table(RPM, port=str(late), timeout_s=0.03)
    host = make_host(table + CUT.format(1), is_missing=True)
    [cut] = host.outputs
    late.symlink_to(path)
    host.demand(Demand(cut=True))
    while not host.bus.line.port.is_open:
        host.bus.attend()
    host.until(lambda: cut.cut_confirmed or cut.failures > 6)
    assert not cut.cut_confirmed


@pytest.mark.parametrize("cut_id", [1, 2])
def test_a_cut_does_not_wait_for_a_slow_reply(wire, device, device_table, make_host, cut_id):
    wire.devices[2] = device
    host = make_host(device_table(RPM, timeout_s=10) + CUT.format(cut_id))
    host.read()

    def cut_and_hold_back_the_reply(*read):
        device.before_read = lambda *read: None
        wire.link.write = lambda data: None
        host.demand(Demand(cut=True))

    send, device.before_read = wire.link.write, cut_and_hold_back_the_reply
    waits = []
    receive = host.bus.line.port.receive

    def watched_receive(due_s, deadline_s):
        replies = receive(due_s, deadline_s)
        waits.append(time.monotonic() < deadline_s)
        wire.link.write = send
        return replies

    host.bus.line.port.receive = watched_receive
    host.until(lambda: host.outputs[0].cut_confirmed)
    assert device.tables["coil"][3] == 1
    assert waits[0], "the read was waited for until its timeout"
    assert host.read() == {"rpm": 0}
