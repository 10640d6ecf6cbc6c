"""The model file: a zip of one JSON document, NumPy arrays and byte strings. It holds no pickle."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from daq.errors import InputError, StoreError
from daq.files import atomic_path
from prognostics.models.interface import State

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_REFERENCE = "$file"
_MAX_BYTES = 2 << 30


def write_state(path: Path, state: State) -> None:
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "x") as archive:

        def set_aside(value: object) -> dict[str, str]:
            number = len(archive.filelist)
            if isinstance(value, np.ndarray):
                with archive.open(name := f"{number}.npy", "w") as file:
                    np.save(file, value, allow_pickle=False)
            elif isinstance(value, bytes | bytearray):
                archive.writestr(name := f"{number}.bin", value, zipfile.ZIP_DEFLATED, 1)
            else:
                raise TypeError(f"a model file cannot hold {type(value)}")
            return {_REFERENCE: name}

        document = json.dumps({"format_version": FORMAT_VERSION, **state}, default=set_aside)
        archive.writestr(_DOCUMENT, document, zipfile.ZIP_DEFLATED)


def read_state(path: Path) -> State:
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Make one with `prognostics train -o`.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(path, archive)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise damaged(path, error) from error


def damaged(path: Path, cause: object) -> StoreError:
    return StoreError(
        f"{path} is damaged or is not a Propbench model ({cause}). Restore it, or train again."
    )


def _read(path: Path, archive: zipfile.ZipFile) -> State:
    def fetch(mapping: dict[str, Any]) -> Any:
        if _REFERENCE not in mapping:
            return mapping
        content = archive.read(name := mapping[_REFERENCE])  # checks the member's CRC
        return np.load(io.BytesIO(content), allow_pickle=False) if name.endswith("npy") else content

    if sum(member.file_size for member in archive.filelist) > _MAX_BYTES:
        raise ValueError("it unpacks to more than 2 GB")
    state: State = json.loads(archive.read(_DOCUMENT), object_hook=fetch)
    version = state.pop("format_version")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} is in model format {version}, and this Propbench reads up to "
            f"{FORMAT_VERSION}. Upgrade Propbench."
        )
    return state
