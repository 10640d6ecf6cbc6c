"""Plots of the fleet's survival, and of how well it is forecast."""

import numpy as np
from matplotlib.ticker import PercentFormatter

from daq.store.records import Floats
from prognostics.evaluation.tables import Table
from prognostics.report.drawing import BLUE, GREY, INK, ORANGE, RED, Drawn, panels, plot, thinned
from prognostics.survival.curves import KaplanMeier, Weibull
from prognostics.survival.landmarks import KAPLAN_MEIER
from prognostics.survival.lifetimes import Lifetimes


@plot
def survival_curves(
    lives: Lifetimes, curve: KaplanMeier, weibull: Weibull | None, life_unit: str
) -> Drawn:
    figure, axes = panels(3 if weibull else 2, 3 if weibull else 2)
    survival, cumulative, *hazard = axes
    survival.fill_between(
        curve.age, curve.low, curve.high, step="post", color=BLUE, alpha=0.16, lw=0
    )
    survival.step(curve.age, curve.level, where="post", color=BLUE)
    censored = lives.end[~lives.failed]
    survival.plot(censored, curve.survival(censored), "|", color=INK, ms=6, mew=0.8)
    survival.set(title="Survival S(t)", ylim=(0, 1.03))
    survival.yaxis.set_major_formatter(PercentFormatter(1))
    cumulative.step(
        curve.age, curve.cumulative_hazard(curve.age), where="post", color=BLUE, label=KAPLAN_MEIER
    )
    cumulative.set(title="Cumulative hazard H(t)")
    if weibull:
        age = np.linspace(0, curve.age[-1], 101)[1:]
        survival.plot(age, weibull.survival(age), color=ORANGE)
        cumulative.plot(age, weibull.cumulative_hazard(age), color=ORANGE, label="Weibull")
        hazard[0].plot(age, weibull.hazard(age), color=ORANGE)
        hazard[0].set(title=f"Hazard h(t), per {life_unit[:-1]}", ylim=(0, None))
    for panel in axes:
        panel.set(xlabel=f"age, {life_unit}", xlim=(0, None))
    cumulative.legend(loc="upper left")
    note = (
        f"Lives: {len(lives)}. Failures: {lives.failed.sum()}. The band is a 95% interval, and a "
        "tick is a life that has not ended in wear-out."
    )
    return figure, "Survival by age alone", note


@plot
def calibration_curves(table: Table) -> Drawn:
    models = list(dict.fromkeys(row["model"] for row in table.rows))
    figure, axes = panels(len(models), 4, 2.4)
    for panel, model in zip(axes, models, strict=True):
        points = [
            (row["predicted"], row["observed"]) for row in table.rows if row["model"] == model
        ]
        panel.plot([0, 1], [0, 1], color=INK, lw=0.8)
        panel.plot(*np.array(points).T, "o-", ms=4, color=GREY if model == KAPLAN_MEIER else BLUE)
        panel.set(title=model, xlabel="predicted", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    axes[0].set_ylabel("observed")
    return figure, table.title, f"{table.note} A point below the line is optimistic."


@plot
def risk_against_event_time(lives: Lifetimes, risk: Floats, life_unit: str) -> Drawn:
    figure, [panel] = panels(1, 1, 2.5)
    shown = thinned(len(lives))
    lives, risk = lives.where(shown), risk[shown]
    for rows, marker, colour, label in (
        (lives.failed, "o", RED, "failed"),
        (~lives.failed, ">", GREY, "not failed"),
    ):
        if rows.any():
            panel.plot(
                lives.end[rows], risk[rows], marker, color=colour, ms=5, alpha=0.7, label=label
            )
    panel.set(
        xlabel=f"age at failure, or when last seen, {life_unit}", ylabel="risk, 1 − mean health"
    )
    panel.legend()
    note = "Each unit's risk as it stood at half the median life, before its end was known."
    return figure, "Risk against event time", note
