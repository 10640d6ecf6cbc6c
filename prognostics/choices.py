"""Refusing a misspelt name from a script, as click does one from the command line."""

from collections.abc import Collection

from daq.errors import InputError


def check_choice(setting: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"There is no {setting} {value!r}. Choose from {', '.join(choices)}.")
