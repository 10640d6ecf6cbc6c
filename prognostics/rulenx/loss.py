"""The composite loss (Eq. 27), which chooses among candidates on units that they never saw."""

import numpy as np

from daq.store.records import Floats

_BRIER_WEIGHT = 0.1
_HEALTH_WEIGHT = 0.1
_HORIZON_QUANTILE = 0.25
_CURVE_POINTS = 10


def composite_loss(truth: Floats, predicted: Floats, health: Floats, weight: Floats) -> float:
    """MAE as a share of the mean truth, plus the Brier score and the inconsistency with health.

    The Brier score is for failing soon, as the nearest quarter of the rows do. The inconsistency
    compares the health index with the one that is usual at the predicted remaining life.
    """
    weight = weight / weight.sum()
    error = np.abs(predicted - truth)
    horizon = np.quantile(truth, _HORIZON_QUANTILE)
    soon = truth <= horizon
    spread = np.average(error[soon], weights=weight[soon]) + 1e-12
    chance = (1 + np.tanh((horizon - predicted) / (2 * spread))) / 2
    bands = np.array_split(np.argsort(truth), min(_CURVE_POINTS, len(truth)))
    usual = np.interp(
        predicted, [truth[b].mean() for b in bands], [health[b].mean() for b in bands]
    )
    return float(
        weight @ error / (weight @ truth + 1e-12)
        + _BRIER_WEIGHT * weight @ (chance - soon) ** 2
        + _HEALTH_WEIGHT * weight @ (usual - health) ** 2
    )
