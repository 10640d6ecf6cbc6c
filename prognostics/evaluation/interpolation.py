"""The engine paper's split: half of every life's starts, drawn at random, are the test set."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from daq.errors import InputError
from prognostics.decision.cases import Cases
from prognostics.evaluation.design import Design
from prognostics.lives.life import Life
from prognostics.lives.preparation import Preparation
from prognostics.models.catalog import family_of
from prognostics.models.interface import Job, State
from prognostics.models.names import BASELINE, FAMILIES
from prognostics.transformer.starts import training_half

INTERPOLATION = (
    "Interpolation, not prediction: a random half of each life's starts was trained on, and the "
    "other half is scored. The models have seen these units, and know when they failed."
)


def check_networks(design: Design) -> None:
    for name in design.members:
        if name != BASELINE and not FAMILIES[name].startswith("prognostics.transformer"):
            raise InputError(f"--split starts is for the networks, and {name} is not one.")


def fit_half(design: Design, seed: int, name: str, lives: Sequence[Life]) -> State:
    """Columns of trials for the half that was not trained on."""
    tracks = [track for track in Preparation.with_tracks(lives)[1] if track.failed]
    job, masks = Job(name, tracks, rul_cap=design.rul_cap, seed=seed), training_half(tracks, seed)
    # Any one label gives away a life's length, which is all that the baseline learns.
    family = cast(Any, family_of(name))
    model = family.fit(job) if name == BASELINE else family.fit(job, masks)
    cases = Cases(tracks, [np.flatnonzero(~mask) for mask in masks], [False] * len(tracks))
    columns = {
        "unit": cases.repeated([track.unit for track in tracks]),
        "age": cases.column([track.age for track in tracks]),
        "truth": cases.column([track.labels(design.rul_cap) for track in tracks]),
        "rul": cases.predictions([model]).clip(0, design.rul_cap),
    }
    return {"columns": columns, "losses": model.state().get("losses")}


def trials_of(halves: dict[tuple[int, str], State]) -> pd.DataFrame:
    parts = [
        pd.DataFrame(half["columns"]).assign(seed=seed, model=name, lower=np.nan, upper=np.nan)
        for (seed, name), half in halves.items()
    ]
    return pd.concat(parts, ignore_index=True)
