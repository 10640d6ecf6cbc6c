"""The commented bench files that `daq init` prints."""

from daq.channels import DEFAULT_RATE_HZ, Kind
from daq.recorder.trigger import DEFAULT_TRIGGER
from daq.sources.sensors.template import sensor_template

_HEAD = """\
# A Propbench bench file. Try it with `daq check FILE`, then run `daq serve FILE --unit ID`.

[bench]
kind = "{kind}"
rate_hz = {rate_hz:<15g}# records per second
# name = "cell-1"        # for `--bench`; the default is this file's name
# A shell command that wakes somebody. It gets the text in $PROPBENCH_ALARM and on its input.
# on_alarm = 'msmtp operator@example.org'

[trigger]
channel = "{trigger.channel}"
start_above = {trigger.start_above:<11g}# a run begins above this,
stop_below = {trigger.stop_below:<12g}# and ends once it has stayed below this
stop_after_s = {trigger.stop_after_s:<10g}# for so long
pre_trigger_s = {trigger.pre_trigger_s:<9g}# the seconds before the start are kept too
"""

_SIMULATION = """
[simulation]             # no hardware is touched, and the runs are marked as simulated
seed = 0
"""

_BOX = """
[[modbus]]
port = "{port}"{remark}
baudrate = 115200
parity = "N"
device_id = 1
timeout_s = 0.1
map = "control-box"      # Propbench's own protocol: all channels, a backlog, throttle and cut
# For any other Modbus box, list its registers in place of `map`. Addresses are zero-based.
# channels = [
#   {{ name = "rpm",   table = "input",   address = 0,  type = "f32", order = "ABCD" }},
#   {{ name = "cht_1", table = "holding", address = 10, type = "i16", scale = 0.1 }},
# ]

# What stops the engine on such a box. Without an output, a limit is only an alarm.
# [cut]
# device_id = 1
# table = "coil"
# address = 0
# value = 1

# Set the limits for your engine. They do not replace a wired emergency stop.
[[limit]]
channel = "rpm"
cut_above = 8000

[[limit]]
channel = "cht_1"
warn_above = 230
cut_above = 260
hold_s = 0.2             # ride out a spike

[[limit]]
channel = "cht_2"
warn_above = 230
cut_above = 260
hold_s = 0.2
"""


def bench_template(kind: Kind, simulated: bool) -> str:
    head = _HEAD.format(kind=kind, rate_hz=DEFAULT_RATE_HZ[kind], trigger=DEFAULT_TRIGGER[kind])
    if simulated:
        head += _SIMULATION
    if simulated and kind == "motor":
        head += "# self_start = false     # stay at rest until `daq throttle` or `daq profile`\n"
    if kind == "motor":
        return f"{head}\n{sensor_template(simulated)}"
    if simulated:
        return head + _BOX.format(port="simulated", remark="")
    remark = "    # a name under /dev/serial/by-id/ outlasts a replug"
    return head + _BOX.format(port="/dev/ttyUSB0", remark=remark)
