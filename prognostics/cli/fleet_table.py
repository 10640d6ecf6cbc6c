"""The fleet's answers as a table for a terminal."""

from collections.abc import Sequence

import click

from daq.text import printable
from prognostics.decision.answers import Answer
from prognostics.decision.predictor import Predictor
from prognostics.decision.summary import NO_FAILURE, interval_promise


def print_fleet(predictor: Predictor, answers: Sequence[Answer], mission: float | None) -> None:
    if not answers:
        click.echo("Every unit in the store has failed, so there is none to predict.")
        return
    header = ["unit", "age", "health", "life left", "90% interval"]
    header += [f"lasts {mission:g}"] if mission else []
    rows = [[*header, "sensors behind it"], *(_row(answer, bool(mission)) for answer in answers)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for (unit, *figures, sensors), notes in zip(
        rows, [[], *(a.notes for a in answers)], strict=True
    ):
        cells = [unit.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), sensors]
        lines += ["  ".join(cells).rstrip(), *(f"    {printable(note)}" for note in notes)]
    origin = " All figures are from simulated data." * predictor.sort.simulated
    lines += ["", f"Ages and lives are in {predictor.sort.life_unit}.{origin}"]
    lines.append(interval_promise(predictor.blend.calibration) if predictor.blend else NO_FAILURE)
    if predictor.validation and not predictor.validation.beats_baseline:
        lines.append("On held-out units, this model did no better than age alone.")
    click.echo("\n".join(lines))


def _row(answer: Answer, with_mission: bool) -> list[str]:
    def life(value: float | None) -> str:
        capped = value is not None and value == answer.rul_cap
        return (
            "-"
            if value is None
            else f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}{'+' * capped}"
        )

    left = life(answer.rul)
    if answer.extrapolated_time_to_limit is not None:
        left = f"~{life(answer.extrapolated_time_to_limit)} to limit"
    chance = answer.mission_probability
    return [
        answer.unit + " (out of service)" * (not answer.in_service),
        life(answer.age).rstrip("+"),
        "-" if answer.health is None else f"{answer.health:.2f}",
        left,
        "-" if answer.lower is None else f"{life(answer.lower)} to {life(answer.upper)}",
        *(["-" if chance is None else f"{min(max(chance, 0.01), 0.99):.0%}"] * with_mission),
        ", ".join(answer.sensors),
    ]
