"""Everything that a model file holds."""

from dataclasses import dataclass, replace
from pathlib import Path

from daq.files import check_folder_of
from prognostics.decision.blend import Blend
from prognostics.decision.familiar import Familiar
from prognostics.decision.recipe import Recipe
from prognostics.decision.validation import Validation
from prognostics.health.index import HealthModel
from prognostics.lives.fleet import Sort
from prognostics.lives.preparation import Preparation
from prognostics.models.archive import damaged, read_state, write_state
from prognostics.models.catalog import family_of
from prognostics.models.state import from_state, to_state


@dataclass(frozen=True)
class Predictor:
    """With no failure to learn from there is only `health`; with one, there is no `validation`.

    `runs` holds the IDs of the runs that it was trained on, by unit.
    """

    recipe: Recipe
    sort: Sort
    trained_at: str
    software_version: str
    runs: dict[str, list[str]]
    failed_units: list[str]
    preparation: Preparation
    health: HealthModel
    blend: Blend | None = None
    familiar: Familiar | None = None
    validation: Validation | None = None

    def save(self, path: Path | str) -> None:
        check_folder_of(Path(path))
        members = self.blend.members if self.blend else {}
        bare = replace(self, blend=self.blend and replace(self.blend, members={}))
        fits = {name: [model.state() for model in models] for name, models in members.items()}
        write_state(Path(path), {"predictor": to_state(bare), "members": fits})

    @classmethod
    def load(cls, path: Path | str) -> "Predictor":
        state = read_state(path := Path(path))
        try:
            bare = from_state(cls, state["predictor"])
            members = {
                name: list(map(family_of(name).load, fits))
                for name, fits in state["members"].items()
            }
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged(path, repr(error)) from error
        return replace(bare, blend=bare.blend and replace(bare.blend, members=members))
