"""Splitting by unit, with a unit's lives kept together."""

from collections.abc import Sequence

import numpy as np

from prognostics.lives.life import Life


def failed_units(lives: Sequence[Life]) -> list[str]:
    return sorted({life.unit for life in lives if life.failed})


def split_units(lives: Sequence[Life], folds: int, seed: int) -> list[set[str]]:
    """Share the units among at most `folds` folds, each with a failure and a like mix of lives."""
    random = np.random.default_rng(seed)
    lengths = {life.unit: life.end_age for life in lives if life.failed}
    failed = sorted(lengths, key=lambda unit: (lengths[unit], unit))
    others = sorted({life.unit for life in lives} - set(failed))
    shares: list[set[str]] = [set() for _ in range(min(folds, len(failed)))]
    for units in (failed, others) if shares else ():
        for first in range(0, len(units), len(shares)):
            dealt = zip(
                units[first : first + len(shares)], random.permutation(len(shares)), strict=False
            )
            for unit, share in dealt:
                shares[share].add(unit)
    return shares
