"""A folder like the kernel's for one PWM chip, and the ESC that listens to it."""

from pathlib import Path


def make_pwm_chip(chip: Path, channel: int) -> Path:
    """Lay out the chip with `channel` just exported, and return that channel's folder."""
    folder = chip / f"pwm{channel}"
    folder.mkdir(parents=True)
    (chip / "npwm").write_text(f"{max(2, channel + 1)}\n")
    (chip / "export").touch()
    for name, text in {"period": 0, "duty_cycle": 0, "enable": 0, "polarity": "normal"}.items():
        (folder / name).write_text(f"{text}\n")
    return folder


class EscModel:
    """Like the hardware, it follows the last pulse width for ever, whoever wrote it."""

    def __init__(self, folder: Path, idle_us: float, full_us: float) -> None:
        self._folder, self._idle_us, self._full_us = folder, idle_us, full_us
        self._percent = 0.0

    def throttle_percent(self) -> float:
        # Unlike the kernel's files, these are empty for a moment while they are written.
        if (self._folder / "enable").read_bytes().strip() == b"0":
            self._percent = 0.0
        elif pulse_ns := (self._folder / "duty_cycle").read_bytes():
            share = (int(pulse_ns) / 1000 - self._idle_us) / (self._full_us - self._idle_us)
            self._percent = 100 * min(1.0, max(0.0, share))
        return self._percent
