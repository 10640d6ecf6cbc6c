"""The fleet's survival S, hazard h and cumulative hazard H, by age alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daq.store.records import Floats
from prognostics.survival.fitting import converging
from prognostics.survival.lifetimes import Lifetimes


def outlasting(time: Floats, happened: np.ndarray) -> Callable[[Floats | float], Floats]:
    """Kaplan–Meier's S alone, for spells that all start at zero. SciPy's is far the quicker."""
    from scipy.stats import CensoredData, ecdf

    curve = ecdf(CensoredData.right_censored(time, ~happened)).sf
    return lambda at: np.asarray(curve.evaluate(at))


@dataclass(frozen=True)
class KaplanMeier:
    """Steps that begin at each `age`, with a pointwise 95% band."""

    age: Floats
    level: Floats
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, lifetimes: Lifetimes) -> "KaplanMeier":
        with converging("The Kaplan–Meier curve"):
            from lifelines import KaplanMeierFitter

            fitted = KaplanMeierFitter().fit(
                lifetimes.end,
                lifetimes.failed,
                entry=lifetimes.entry if lifetimes.entry.any() else None,
            )
        band = fitted.confidence_interval_.to_numpy().T
        return cls(fitted.timeline, fitted.survival_function_.to_numpy()[:, 0], *band)

    def survival(self, age: Floats | float) -> Floats:
        return np.asarray(np.append(1, self.level)[np.searchsorted(self.age, age, "right")])

    def cumulative_hazard(self, age: Floats) -> Floats:
        """Infinite once every unit has failed."""
        with np.errstate(divide="ignore"):
            return np.asarray(-np.log(self.survival(age)))

    def availability(self, age: Floats, mission: Floats | float) -> Floats:
        """The chance that a unit of this age finishes the mission: S(t + m) / S(t)."""
        now = self.survival(age)
        return np.asarray(self.survival(age + mission) / np.where(now > 0, now, 1))

    def mean_remaining(self, age: Floats) -> Floats:
        """Counted no further than the oldest age observed."""
        area = np.append(0, np.cumsum(self.level[:-1] * np.diff(self.age)))
        ahead = area[-1] - np.interp(age, self.age, area) + np.maximum(self.age[0] - age, 0)
        now = self.survival(age)
        return np.asarray(ahead / np.where(now > 0, now, 1))


@dataclass(frozen=True)
class Weibull:
    """A shape above one means wear-out: the hazard grows with age."""

    scale: float
    shape: float

    @classmethod
    def fit(cls, lifetimes: Lifetimes) -> "Weibull":
        lifetimes.require_failures()
        typical = float(np.median(lifetimes.end))  # the optimiser wants times near one
        with converging("The Weibull fit"):
            from lifelines import WeibullFitter

            fitted = WeibullFitter().fit(
                lifetimes.end / typical, lifetimes.failed, entry=lifetimes.entry / typical
            )
        return cls(float(fitted.lambda_) * typical, float(fitted.rho_))

    def cumulative_hazard(self, age: Floats) -> Floats:
        return np.asarray((age / self.scale) ** self.shape)

    def survival(self, age: Floats) -> Floats:
        return np.exp(-self.cumulative_hazard(age))

    def hazard(self, age: Floats) -> Floats:
        return np.asarray(self.shape / self.scale * (age / self.scale) ** (self.shape - 1))

    def availability(self, age: Floats, mission: float) -> Floats:
        return np.exp(self.cumulative_hazard(age) - self.cumulative_hazard(age + mission))

    def age_at(self, failed_share: float) -> float:
        """The age by which this share of units has failed: 0.1 gives the B10 life."""
        return float(self.scale * (-np.log1p(-failed_share)) ** (1 / self.shape))
