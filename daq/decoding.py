"""The bytes of a file that a person saved, and the encoding that they are in."""

from pathlib import Path

from daq.errors import InputError

MAX_BYTES = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_small_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MB. Is it the right file?")
    return content


def encoding_of(sample: bytes, most_noise: float = 1.0) -> str | None:
    """A codec that also drops a byte order mark, or None where this is too unlike text."""
    from charset_normalizer import from_bytes  # the daemon reads bytes, and does without it

    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=most_noise)
    # The library scores prose, and takes the symbols of units for noise. But these seldom fit by
    # chance: the first two need their mark, and the last fits UTF-16 only by beginning with a NUL.
    telling = ("utf_16", "utf_32", *(["utf_8"] if 0 not in sample[:2] else []))
    match = next((each for each in matches if each.encoding in telling), matches.best())
    if match is None:
        return None
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding
