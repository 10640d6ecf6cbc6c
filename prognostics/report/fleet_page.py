"""The fleet report: the decision, then each unit, then the evidence."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from daq.errors import InputError
from daq.store.history import UnitHistory
from daq.store.store import Store
from prognostics.decision.answers import answer_fleet, mismatch, track_of
from prognostics.decision.crossfit import cross_fit
from prognostics.decision.predictor import Predictor
from prognostics.decision.recipe import Recipe
from prognostics.decision.scoring import present_lives
from prognostics.decision.summary import NO_FAILURE, against_baseline, interval_promise
from prognostics.decision.training import predictor_of
from prognostics.evaluation.tables import number
from prognostics.health.settings import FAILURE_INDEX
from prognostics.health.summary import EXTRAPOLATION
from prognostics.lives.fleet import Sort, chosen_units, read_fleet
from prognostics.lives.life import Life
from prognostics.report.cards import cards_of
from prognostics.report.data_evidence import OUTCOMES, data_section
from prognostics.report.decision import Decision, own_notes
from prognostics.report.model_evidence import model_sections
from prognostics.report.page import check_target, write_page
from prognostics.report.survival_evidence import survival_section
from prognostics.report.unseen import Unseen
from prognostics.report.wording import chance_text, health_text, life_wording
from prognostics.survival.landmarks import Cohort, Schedule

_NO_MODEL = (
    "No model was given, so there is a health index and no remaining life. "
    "Make one with `prognostics train -o MODEL`, and give it to `prognostics report`."
)
_OLD_MODEL = (
    "This model was trained before any unit failed, so there is a health index and no remaining "
    "life. A unit has failed since: train again with `prognostics train -o MODEL`."
)


def write_report(
    store: Store,
    model: Predictor | None,
    path: Path,
    mission: float | None = None,
    unit_type: str | None = None,
    exclude: Collection[str] = (),
) -> Decision:
    """The default mission is a fifth of the median life. Nothing is trained again."""
    check_target(path)
    lives = read_fleet(store, unit_type, exclude)
    predictor = model or predictor_of(cross_fit(lives, [], Recipe()), lives, Recipe())
    tracks = [track_of(predictor, life) for life in _understood(predictor, lives)]
    fleet = Cohort(tracks, list(map(predictor.health.along, tracks)))
    blend, rul_cap = predictor.blend, predictor.recipe.rul_cap
    unseen = Unseen.of(predictor, blend, lives) if blend else None
    schedule = Schedule.of(
        lives, mission, rul_cap, blend.calibration.typical_life if blend else None
    )

    # A unit that has never run has no life in the fleet, and must not pass for a sound one.
    units = chosen_units(store, unit_type, exclude)
    histories = {history.unit: history for history in store.histories(units)}
    answers = answer_fleet(predictor, _in_service(store, lives, histories), schedule.mission)
    decision = Decision.of(answers, schedule.mission if blend else None)
    sections = [survival_section(fleet, schedule, unseen), data_section(fleet)]
    write_page(
        path,
        "fleet.html",
        Sort.of(lives[0]),
        store=store.root.resolve().name,
        decision=decision,
        grounds=_grounds(model, lives, mission),
        cards=cards_of(fleet, decision.answers, unseen, rul_cap),
        ledger=partial(_ledger_notes, histories),
        threshold=predictor.health.threshold,
        limit=FAILURE_INDEX,
        outcomes=OUTCOMES,
        life_text=life_wording(decision.answers),
        health_text=health_text,
        chance_text=chance_text,
        notes=own_notes,
        sections=[*model_sections(unseen, tracks), *sections] if unseen else sections,
    )
    return decision


def _understood(predictor: Predictor, lives: Sequence[Life]) -> list[Life]:
    understood = [life for life in lives if not mismatch(predictor, life)]
    if not understood:
        raise InputError(
            f"This model cannot score {lives[0].unit}: {mismatch(predictor, lives[0])}. "
            "Train one on units like it, or make the report without a model."
        )
    return understood


def _in_service(
    store: Store, lives: Sequence[Life], histories: dict[str, UnitHistory]
) -> list[Life]:
    """With those whose present life has no records yet, which the fleet leaves out."""
    recorded = {life.unit: life for life in lives if life.outcome == "running"}
    blank = [
        u for u, history in histories.items() if history.state == "running" and u not in recorded
    ]
    return [*recorded.values(), *(present_lives(store, blank) if blank else [])]


def _ledger_notes(histories: dict[str, UnitHistory], life: Life) -> list[str]:
    history = histories[life.unit]
    return [
        f"{placed.entry.text} ({placed.entry.action} at {number(placed.age)})"
        for placed in history.entries
        if placed.entry.text and history.lives[placed.life - 1].age == life.end_age
    ]


def _grounds(
    model: Predictor | None, lives: Sequence[Life], stated_mission: float | None
) -> list[str]:
    """What the decision rests on."""
    if model is None or model.blend is None:
        if not any(life.failed for life in lives):
            return [NO_FAILURE, EXTRAPOLATION]
        return [_OLD_MODEL if model else _NO_MODEL, EXTRAPOLATION]
    grounds = [interval_promise(model.blend.calibration), " ".join(against_baseline(model))]
    if stated_mission is None:
        grounds.append(
            "No mission was stated, so a typical one stands in. Set yours with `--mission`."
        )
    return grounds
