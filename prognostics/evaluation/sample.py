"""One model's figures over its trials. Every unit weighs the same, and seeds are averaged."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from daq.store.records import Floats
from prognostics.evaluation.tables import Row
from prognostics.measures import metrics
from prognostics.measures.bootstrap import Measured, bootstrap

Metric = Callable[..., float]
Columns = tuple[str, ...]
POINT, ENDS = ("truth", "rul"), ("lower", "upper")
INTERVAL = ("truth", *ENDS)


class Sample:
    """`trials` has the columns unit, seed, truth, rul, lower and upper."""

    def __init__(self, trials: pd.DataFrame) -> None:
        self._unit, self.units = pd.factorize(trials["unit"], sort=True)
        self._seed, self._seeds = pd.factorize(trials["seed"], sort=True)
        self._values = {name: trials[name].to_numpy(float) for name in (*POINT, *ENDS)}

    def mean(self, metric: Metric, columns: Columns = POINT) -> float:
        return float(np.mean(self._each_seed(metric, columns)))

    def measured(self, metric: Metric, columns: Columns = POINT) -> Measured:
        """For RMSE, or a metric that is a mean over rows."""
        return bootstrap(self._resampled(metric, columns), len(self.units))

    def errors(self) -> Row:
        by_seed = self._each_seed(metrics.rmse, POINT)
        return {
            "rmse": self.measured(metrics.rmse),
            "rmse_seed_sd": float(np.std(by_seed, ddof=1)) if len(by_seed) > 1 else None,
            "r2": self.mean(metrics.r_squared),
            "score": self.mean(lambda truth, rul, weights: metrics.score(truth, rul)),
        }

    def summary(self) -> Row:
        return {
            "units": len(self.units),
            "rmse": self.mean(metrics.rmse),
            "mae": self.mean(metrics.mae),
            "bias": self.mean(metrics.bias),
            "coverage": self._coverage(),
            "width": self.mean(metrics.width, ENDS),
        }

    def intervals(self) -> Row:
        return {
            "coverage": self._coverage(),
            "width": self.measured(metrics.width, ENDS),
            "interval_score": self.measured(metrics.interval_score, INTERVAL),
            "pinball_05": self.mean(partial(metrics.pinball, level=0.05), ("truth", "lower")),
            "pinball_95": self.mean(partial(metrics.pinball, level=0.95), ("truth", "upper")),
        }

    def mae_against(self, other: "Sample") -> Measured:
        """The ratio of the two errors on the same units, with both resampled alike."""
        ours, theirs = (each._resampled(metrics.mae, POINT) for each in (self, other))
        return bootstrap(lambda drawn: ours(drawn) / theirs(drawn), len(self.units))

    def _coverage(self) -> Measured | None:
        has_intervals = not np.isnan(self._values["lower"]).any()
        return self.measured(metrics.coverage, INTERVAL) if has_intervals else None

    def _each_seed(self, metric: Metric, columns: Columns) -> list[float]:
        return [
            metric(*self._at(rows, columns), weights=metrics.unit_weights(self._unit[rows]))
            for rows in (self._seed == seed for seed in range(len(self._seeds)))
        ]

    def _resampled(self, metric: Metric, columns: Columns) -> Callable[[Floats], Floats]:
        """Each unit's figure is worked out once, so that a resample only has to weigh them."""
        power = 2 if metric is metrics.rmse else 1
        figures, present = np.zeros((2, len(self.units), len(self._seeds)))
        cells = self._unit * len(self._seeds) + self._seed
        for cell, rows in pd.Series(cells).groupby(cells).indices.items():
            figures.flat[cell], present.flat[cell] = metric(*self._at(rows, columns)) ** power, 1
        return lambda drawn: np.mean((drawn @ figures / (drawn @ present)) ** (1 / power), axis=1)

    def _at(self, rows: np.ndarray, columns: Columns) -> list[Floats]:
        return [self._values[name][rows] for name in columns]


def samples(trials: pd.DataFrame) -> dict[str, Sample]:
    return {model: Sample(part) for model, part in trials.groupby("model", sort=False)}
