"""How warnings and ranking change with noise on the health index, and with its threshold."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.evaluation.tables import Row, Table
from prognostics.health.filters import lagged, moving_average
from prognostics.health.index import MEAN_STEPS, SUSTAINED_STEPS
from prognostics.measures.bootstrap import LEAST_UNITS
from prognostics.survival.lifetimes import Lifetimes, UnsupportedError
from prognostics.survival.scores import concordance

_NOISES = (0.05, 0.1, 0.2)
_SHIFTS = (-0.1, -0.05, 0.05, 0.1)
_TOO_SOON, _IN_TIME = 0.4, 0.9  # shares of a life


@dataclass(frozen=True)
class Watched:
    """An unseen life's health index. `margin` is how far it stayed above the warning threshold."""

    failed: bool
    end_age: float
    age: Floats
    mean_index: Floats
    margin: Floats
    landmark_rows: np.ndarray


def sensitivity_table(lives: Sequence[Watched], landmarks: Lifetimes) -> Table:
    """`landmarks` are those of the lives' `landmark_rows`, in the same order."""
    random = np.random.default_rng(0)
    draws = [random.standard_normal(len(life.age)) for life in lives]
    # Noise passes through the filters that the index itself does.
    averaged = [moving_average(draw, MEAN_STEPS) for draw in draws]
    sustained = [lagged(draw, SUSTAINED_STEPS).max(axis=1) for draw in draws]

    def noisy(label: str, size: float) -> Row:
        margins = [life.margin + size * noise for life, noise in zip(lives, sustained, strict=True)]
        row = _warnings(label, lives, margins)
        risk = [
            -(life.mean_index + size * noise)[life.landmark_rows]
            for life, noise in zip(lives, averaged, strict=True)
        ]
        with suppress(UnsupportedError):  # the ranking table says why
            row["c_index"] = concordance(landmarks, np.concatenate(risk))
        return row

    def rows() -> list[Row]:
        landmarks.require_failures(LEAST_UNITS)
        return [
            noisy("none", 0),
            *(noisy(f"noise of {size:g}", size) for size in _NOISES),
            *(
                _warnings(f"threshold {shift:+g}", lives, [life.margin - shift for life in lives])
                for shift in _SHIFTS
            ),
        ]

    return Table(
        "sensitivity",
        "Sensitivity of the health index",
        "Of the failed lives, the share warned with a tenth of life still left, and the share "
        "warned too soon, in their first 40%. Notice is the median life left at a warning.",
    ).add(rows)


def _warnings(label: str, lives: Sequence[Watched], margins: list[Floats]) -> Row:
    failed = [(life, m) for life, m in zip(lives, margins, strict=True) if life.failed]
    end = np.array([life.end_age for life, _ in failed])
    warned_at = np.array([life.age[margin <= 0].min(initial=np.inf) for life, margin in failed])
    notice = (end - warned_at)[np.isfinite(warned_at)]
    return {
        "change": label,
        "failures": len(failed),
        "warned": float(np.mean(warned_at <= _IN_TIME * end)),
        "too_soon": float(np.mean(warned_at < _TOO_SOON * end)),
        "notice": float(np.median(notice)) if len(notice) else None,
    }
