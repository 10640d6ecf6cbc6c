"""Finding a model's family by name."""

import importlib
from typing import cast

from prognostics.models.interface import Family
from prognostics.models.names import FAMILIES


def family_of(name: str) -> Family:
    return cast(Family, importlib.import_module(FAMILIES[name]))
