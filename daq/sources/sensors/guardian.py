"""Owns an ESC's pulse width, and idles it when the daemon falls silent.

Hardware PWM runs on after its process dies, so this is a process of its own. It is started as
`guardian.py DUTY_CYCLE_FILE IDLE_NS`, reads one pulse width per line, and imports next to nothing.
"""

import os
import select
import signal
import sys

SILENCE_S = 0.8
_STDIN = 0


def set_pulse(duty_cycle_path: str, pulse_ns: int) -> None:
    descriptor = os.open(duty_cycle_path, os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(descriptor, b"%d\n" % pulse_ns)
    finally:
        os.close(descriptor)


def guard(duty_cycle_path: str, idle_ns: int) -> None:
    """After a silence, obey again only once the daemon itself has asked for idle."""
    pulse_ns, tripped = idle_ns, False
    try:
        while True:
            if select.select([_STDIN], [], [], None if pulse_ns == idle_ns else SILENCE_S)[0]:
                # A pipe holds no more than this, and each line was written whole.
                asked = [int(line) for line in os.read(_STDIN, 1 << 20).split()]
                if not asked:
                    return
                tripped = tripped and idle_ns not in asked
            else:
                tripped = True
            wanted_ns = idle_ns if tripped else asked[-1]
            if wanted_ns != pulse_ns:
                pulse_ns = wanted_ns
                set_pulse(duty_cycle_path, pulse_ns)
    finally:
        set_pulse(duty_cycle_path, idle_ns)


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit())
    guard(sys.argv[1], int(sys.argv[2]))
