"""The fleet's answers as a table for a terminal."""

from collections.abc import Callable, Mapping, Sequence

import click

from daq.text import printable
from prognostics.decision.answers import Answer
from prognostics.decision.predictor import Predictor
from prognostics.decision.summary import NO_FAILURE, interval_promise
from prognostics.report.wording import MISSING, chance_text, health_text, life_wording


def print_fleet(
    predictor: Predictor,
    answers: Sequence[Answer],
    mission: float | None,
    truth: Mapping[str, float] | None = None,
) -> None:
    """`truth` is each unit's true remaining life, which only a simulation knows."""
    if not answers:
        click.echo("Every unit in the store has failed, so there is none to predict.")
        return
    life_text = life_wording(answers)

    def life_left(answer: Answer) -> str:
        if answer.extrapolated_time_to_limit is not None:
            return f"~{life_text(answer.extrapolated_time_to_limit)} to limit"
        return life_text(answer.rul, answer.rul_cap)

    def interval(answer: Answer) -> str:
        ends = (life_text(end, answer.rul_cap) for end in (answer.lower, answer.upper))
        return MISSING if answer.lower is None else " to ".join(ends)

    figures: dict[str, Callable[[Answer], str]] = {
        "age": lambda answer: life_text(answer.age),
        "health": health_text,
        "life left": life_left,
        "90% interval": interval,
    }
    if truth:
        figures["true life left"] = lambda answer: life_text(truth[answer.unit])
    if mission:
        figures[f"lasts {mission:g}"] = chance_text
    names = ["unit", *(each.unit + " (out of service)" * (not each.in_service) for each in answers)]
    columns = [_padded(names, str.ljust)]
    columns += [_padded([title, *map(cell, answers)], str.rjust) for title, cell in figures.items()]
    columns.append(["sensors behind it", *(", ".join(each.sensors) for each in answers)])
    header, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    shown = [header]
    for line, answer in zip(lines, answers, strict=True):
        shown += [line, *(f"    {printable(note)}" for note in answer.notes)]
    origin = " All figures are from simulated data." * predictor.sort.simulated
    shown += ["", f"Ages and lives are in {predictor.sort.life_unit}.{origin}"]
    shown.append(interval_promise(predictor.blend.calibration) if predictor.blend else NO_FAILURE)
    if predictor.validation and not predictor.validation.beats_baseline:
        shown.append("On held-out units, this model did no better than age alone.")
    click.echo("\n".join(shown))


def _padded(cells: list[str], pad: Callable[[str, int], str]) -> list[str]:
    width = max(map(len, cells))
    return [pad(cell, width) for cell in cells]
