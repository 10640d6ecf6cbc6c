"""The first stage, from one row's features to remaining life: boosted trees, or a line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xgboost

from daq.store.records import Floats

ROUNDS = 200
_BINS = 64
_PARAMETERS = {
    "max_depth": 5,
    "learning_rate": 0.06,
    "subsample": 0.7,
    "colsample_bynode": 0.3,
    "reg_lambda": 10,
    "max_bin": _BINS,
}
_LEAF_LIVES = 0.25
_LINE_PENALTY = 0.01


@dataclass(frozen=True)
class Trees:
    """An XGBoost model in its own UBJSON format, which holds no code."""

    saved: bytes

    @classmethod
    def fit(
        cls,
        table: Floats,
        target: Floats,
        weight: Floats,
        signs: tuple[int, ...],
        seed: int,
        threads: int,
    ) -> "Trees":
        """`weight` sums to one for each life. `signs` are the monotone constraints."""
        scale = len(weight) / weight.sum()
        parameters = _PARAMETERS | {
            "min_child_weight": scale * min(_LEAF_LIVES, weight.sum() / 30),
            "monotone_constraints": signs,
            "seed": seed,
            "nthread": threads,
        }
        rows = xgboost.QuantileDMatrix(
            table, target, weight=weight * scale, max_bin=_BINS, nthread=threads
        )
        return cls(bytes(xgboost.train(parameters, rows, ROUNDS).save_raw()))

    @cached_property
    def _booster(self) -> xgboost.Booster:
        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.saved))

    def first(self, rounds: int) -> "Trees":
        return Trees(bytes(self._booster[:rounds].save_raw()))

    def predict(self, table: Floats) -> Floats:
        return np.asarray(self._booster.inplace_predict(table), float)

    def effects(self, table: Floats) -> Floats:
        """SHAP values: each column's part in the prediction, and last the mean prediction."""
        rows = xgboost.DMatrix(table, nthread=1)
        return np.asarray(self._booster.predict(rows, pred_contribs=True), float)


@dataclass(frozen=True)
class Line:
    """Ridge regression, which stands in for the trees where NARX is tried alone."""

    centre: Floats
    slopes: Floats
    mean: float

    @classmethod
    def fit(cls, table: Floats, target: Floats, weight: Floats) -> "Line":
        weight = weight / weight.sum()
        centre, mean = weight @ table, float(weight @ target)
        centred = table - centre
        gram = (centred.T * weight) @ centred
        gram += np.diag(_LINE_PENALTY * np.diag(gram) + 1e-9)
        return cls(centre, np.linalg.solve(gram, (centred.T * weight) @ (target - mean)), mean)

    def predict(self, table: Floats) -> Floats:
        return np.asarray(self.effects(table).sum(axis=1))

    def effects(self, table: Floats) -> Floats:
        parts = (table - self.centre) * self.slopes
        return np.column_stack([parts, np.full(len(table), self.mean)])
