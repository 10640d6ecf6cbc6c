"""Asking a trained model about a life, through the fold models that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prognostics.decision.blend import Blend
from prognostics.decision.cases import Cases
from prognostics.decision.predictor import Predictor
from prognostics.intervals.forecast import Forecast
from prognostics.lives.life import Life
from prognostics.lives.track import Track


@dataclass(frozen=True)
class Unseen:
    predictor: Predictor
    blend: Blend

    def fold_of(self, life: Life) -> int | None:
        """The fold that held this life out. None if it took no part, or every fit saw it."""
        validation = self.predictor.validation
        folds = validation.folds if validation and self._trained_on(life) else []
        return next((fold for fold, units in enumerate(folds) if life.unit in units), None)

    def covers(self, life: Life) -> bool:
        """Whether any fit was blind to this life."""
        may_be_reserved = self.predictor.recipe.calibration_units > 0
        return self.fold_of(life) is not None or may_be_reserved or not self._trained_on(life)

    def forecasts(
        self, tracks: Sequence[Track], rows: Sequence[np.ndarray], folds: Sequence[int | None]
    ) -> list[Forecast]:
        """One for each track, from its fold's models, or from all where its fold is None."""
        found: dict[int, Forecast] = {}
        for fold in set(folds):
            places = [place for place, each in enumerate(folds) if each == fold]
            members = {
                name: models if fold is None else [models[fold]]
                for name, models in self.blend.members.items()
            }
            cases = Cases(
                [tracks[i] for i in places], [rows[i] for i in places], [False] * len(places)
            )
            forecast = replace(self.blend, members=members).forecast(cases)
            cuts = np.cumsum([len(each) for each in cases.rows])[:-1]
            parts = zip(
                *(np.split(values, cuts) for values in vars(forecast).values()), strict=True
            )
            found |= {place: Forecast(*part) for place, part in zip(places, parts, strict=True)}
        return [found[place] for place in range(len(tracks))]

    def _trained_on(self, life: Life) -> bool:
        # Another store may use the same unit IDs, but never the same run IDs.
        runs = set(self.predictor.runs.get(life.unit, ()))
        return any(stint.run.header.run_id in runs for stint in life.stints)
