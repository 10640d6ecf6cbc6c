"""The sensor tables of the bench file that `daq init motor` prints."""

_SIMULATED = """\
# The real drivers run below, against models of these chips on a simulated motor.

"""
_TABLES = """\
# Delete the table of any part that you do not have. docs/motor-bench.md shows the wiring.

[encoder]                   # or an optical tachometer, with a 3.3 V output
gpio = 17                   # the GPIO number; this is pin 11 of the header
pulses_per_rev = 2          # marks on the rotor, or blades through the beam

[imu]                       # MPU-6050 or MPU-6500; the bus must run at 400 kHz
i2c_bus = 1
address = 0x68
range_g = 16                # 2, 4, 8 or 16

[power]                     # INA226 (to 36 V) or INA228 (to 85 V), in the ESC's supply
i2c_bus = 1
address = 0x40
shunt_ohm = 0.001           # R001; the R100 on many boards is 0.1 and far too large for a motor

[[sysfs]]                   # any number that the kernel offers in a file; repeat for more
name = "temperature"
path = "/sys/bus/w1/devices/28-*/temperature"   # the one DS18B20 on the 1-Wire bus
scale = 0.001
units = "degC"

[esc]                       # on GPIO 18, with dtoverlay=pwm
pwm_chip = "/sys/class/pwm/pwmchip0"
channel = 0                 # 2 on a Pi 5
idle_us = 1000              # must stop the motor: a reversible ESC stops at 1500
full_us = 2000

# [payload]
# mass_kg = 1.2

# [raw]                     # keep fast samples too; without the last two keys, all of them
# streams = ["acceleration", "current", "edges"]
# burst_s = 2
# every_s = 60

# Set these limits for your own motor. They do not replace a wired emergency stop.
[[limit]]
channel = "temperature"
warn_above = 80
cut_above = 100

[[limit]]
channel = "current"
warn_above = 30
cut_above = 40
hold_s = 0.5

[[limit]]
channel = "vibration_rms"
warn_above = 2
cut_above = 4
"""


def sensor_template(simulated: bool) -> str:
    return _SIMULATED + _TABLES if simulated else _TABLES
