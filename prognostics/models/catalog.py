"""Finding a model's family by name."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from prognostics.models.interface import Family
from prognostics.models.names import FAMILIES


def family_of(name: str) -> Family:
    return cast(Family, importlib.import_module(FAMILIES[name]))


@contextmanager
def without_sklearn() -> Iterator[None]:
    """XGBoost imports scikit-learn wherever it can, which takes five times as long as itself.

    One that is first imported in here has no `XGBRegressor`, so this is not for a user's process.
    """
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if not sys.modules["sklearn"]:
            del sys.modules["sklearn"]
