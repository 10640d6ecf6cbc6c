"""Scoring the units of a store, once or while they are being recorded."""

import contextlib
import time
from collections.abc import Collection, Iterator
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path

from daq.errors import InputError
from daq.store.answers import LatestAnswer, write_answer
from daq.store.store import Store
from prognostics.decision.answers import Answer, answer_fleet, mismatch
from prognostics.decision.predictor import Predictor
from prognostics.lives.blocks import BlockTables
from prognostics.lives.fleet import Sort, known_units
from prognostics.lives.life import Life
from prognostics.lives.reading import read_life


def present_lives(
    store: Store, units: Collection[str] = (), tables: BlockTables | None = None
) -> list[Life]:
    """The latest life of each unit that has not failed. A unit that is named must be such a one."""
    tables, lives = tables or BlockTables(store), []
    for history in map(store.history, known_units(store, units)):
        if history.lives[-1].outcome != "failed":
            lives.append(read_life(tables, history, history.lives[-1]))
        elif units:
            raise InputError(
                f"{history.unit} has failed, so it has no life left to predict. "
                "If it was rebuilt, enter that with `daq unit overhaul`."
            )
    return lives


def score_store(
    predictor: Predictor,
    store: Store,
    units: Collection[str] = (),
    mission: float | None = None,
    tables: BlockTables | None = None,
) -> list[Answer]:
    """Answer for the units, and leave each answer in the store for the dashboard."""
    lives = present_lives(store, units, tables)
    recorded = [life for life in lives if len(life.age)]
    unlike = {life.unit: why for life in recorded if (why := mismatch(predictor, life))}
    if unlike and len(unlike) == len(recorded):
        unit, why = next(iter(unlike.items()))
        raise InputError(f"This model cannot score {unit}: {why}. Train one on units like it.")
    answers = answer_fleet(predictor, lives, mission)
    # Another sort of unit may have an answer from its own model, which must stand.
    others = {
        life.unit for life in lives if life.unit in unlike and Sort.of(life) != predictor.sort
    }
    scored_at = datetime.now(UTC).isoformat(timespec="seconds")
    shown = [field.name for field in fields(LatestAnswer) if field.name != "scored_at"]
    with contextlib.suppress(OSError):  # a read-only store can still be scored
        for answer in (answer for answer in answers if answer.unit not in others):
            latest = LatestAnswer(scored_at, **{name: getattr(answer, name) for name in shown})
            write_answer(store.root, answer.unit, latest)
    return answers


def follow(
    predictor: Predictor, root: Path, units: Collection[str], mission: float | None, every_s: float
) -> Iterator[list[Answer]]:
    """The answers now, and again whenever one of them changes."""
    tables, before = BlockTables(Store(root)), None
    while True:
        answers = score_store(predictor, Store(root), units, mission, tables)
        if answers != before:
            yield answers
        before = answers
        time.sleep(every_s)
