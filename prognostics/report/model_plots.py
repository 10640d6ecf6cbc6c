"""Plots of a model's estimates, its training and its reasons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from daq.store.records import Floats
from prognostics.models.interface import State
from prognostics.models.names import BASELINE
from prognostics.report.drawing import BLUE, GREY, INK, ORANGE, Drawn, panels, plot, thinned

_MOST_SENSORS = 12
_EXAMPLES = 3


@plot
def predicted_against_true(trials: pd.DataFrame, life_unit: str) -> Drawn:
    by_model = trials.groupby("model", sort=False)
    across = min(max(len(by_model), 2), 4)
    figure, axes = panels(len(by_model), across, 3.0 if across < 4 else 2.4)
    top = 1.04 * max(trials["truth"].max(), trials["rul"].quantile(0.999))
    for panel, (model, rows) in zip(axes, by_model, strict=True):
        shown = rows.iloc[thinned(len(rows), 2400 // max(len(by_model), 4))]
        colour = GREY if model == BASELINE else BLUE
        panel.plot(shown["truth"], shown["rul"], ".", color=colour, ms=4, alpha=0.4, mew=0)
        panel.plot([0, top], [0, top], color=INK, lw=0.8)
        panel.set(title=model, xlim=(0, top), ylim=(0, top), xlabel=f"true, {life_unit}")
    for panel in axes[::across]:
        panel.set_ylabel(f"predicted, {life_unit}")
    note = "Remaining life, for a sample of the estimates. A point above the line is optimistic."
    return figure, "Predicted against true", note


@plot
def example_lives(trials: pd.DataFrame, life_unit: str) -> Drawn:
    """From one model and one seed."""
    error = (trials["rul"] - trials["truth"]).abs().groupby(trials["unit"]).mean().sort_values()
    places = {len(error) // 2: "typical", 0: "best", len(error) - 1: "worst"}
    figure, axes = panels(len(places), _EXAMPLES)
    for panel, (place, rank) in zip(axes, sorted(places.items()), strict=True):
        rows = trials[trials["unit"] == error.index[place]]
        rows = rows[(rows["age"].diff() < 0).cumsum() == 0]  # its first life
        panel.fill_between(rows["age"], rows["lower"], rows["upper"], color=BLUE, alpha=0.16, lw=0)
        panel.plot(rows["age"], rows["rul"], color=BLUE, label="estimate")
        panel.plot(rows["age"], rows["truth"], "--", color=INK, lw=1, label="true")
        title = error.index[place] + f": {rank}" * (len(error) > 1)
        panel.set(title=title, xlabel=f"age, {life_unit}", ylim=(0, None))
    axes[0].set_ylabel(f"life left, {life_unit}")
    axes[0].legend()
    band = "" if trials["lower"].isna().all() else " The band is its 90% interval."
    note = f"Units ranked by the mean error of `{trials['model'].iloc[0]}`.{band}"
    return figure, "Estimates through a life", note


@plot
def loss_curves(losses: dict[str, State], life_unit: str) -> Drawn:
    across = min(max(len(losses), 2), 4)
    figure, axes = panels(len(losses), across, 2.2)
    for panel, (name, curves) in zip(axes, losses.items(), strict=True):
        for part, values in curves.items():
            if len(values):
                panel.plot(np.arange(1, len(values) + 1), values, label=part)
        panel.set(title=name, xlabel="epoch", ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    for panel in axes[::across]:
        panel.set_ylabel(f"RMSE, {life_unit}")
    axes[0].legend()
    return (
        figure,
        "Loss curves",
        "Training adds noise to its inputs, so its loss may be the higher.",
    )


@plot
def importance(names: Sequence[str], shares: Floats) -> Drawn:
    order = np.argsort(shares)[-_MOST_SENSORS:]
    shown = [names[i] for i in order]
    figure, [panel] = panels(1, 1, 0.9 + 0.22 * len(order), shown)
    panel.barh(shown, shares[order], 0.6, color=BLUE)
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    return figure, "Importance", "Each sensor's share in the estimates for worn units."


@plot
def shap_values(names: Sequence[str], shap: Floats, signals: Floats, life_unit: str) -> Drawn:
    """`shap` and `signals` are rows × sensors."""
    size = np.abs(shap).mean(axis=0)
    order, rows = np.argsort(size)[-_MOST_SENSORS:], thinned(len(shap), 120)
    shown = [names[i] for i in order]
    figure, (bars, swarm) = panels(2, 2, 0.9 + 0.22 * len(order), shown)
    bars.barh(shown, size[order], 0.6, color=BLUE)
    bars.set(title="Importance", xlabel=f"mean effect on the estimate, {life_unit}")
    heights = np.arange(len(order)) + np.random.default_rng(0).uniform(-0.3, 0.3, (len(rows), 1))
    effects, high = (
        shap[rows][:, order],
        signals[rows][:, order] > np.median(signals, axis=0)[order],
    )
    for side, colour, label in ((~high, BLUE, "reads low"), (high, ORANGE, "reads high")):
        swarm.plot(
            effects[side], heights[side], ".", color=colour, ms=4, alpha=0.6, mew=0, label=label
        )
    swarm.axvline(0, color=INK, lw=0.8)
    swarm.set(
        title="SHAP", xlabel=f"life added or taken, {life_unit}", yticks=[], ylim=bars.get_ylim()
    )
    swarm.legend(loc=(0.45, 1), ncols=2, markerscale=2, handletextpad=0, columnspacing=1)
    note = "XGBoost's SHAP values, summed for each sensor, at moments throughout the units' lives."
    return figure, "What the estimates rest on", note


@dataclass(frozen=True)
class Lookahead:
    """A NARX forecast for each of `age`, from an estimate made one step before the first."""

    unit: str
    age: Floats
    forecast: Floats
    counted_down: Floats
    truth: Floats | None


@plot
def narx_forecasts(examples: Sequence[Lookahead], life_unit: str) -> Drawn:
    figure, axes = panels(len(examples), _EXAMPLES)
    for panel, example in zip(axes, examples, strict=True):
        panel.plot(example.age, example.forecast, color=BLUE, label="NARX")
        panel.plot(example.age, example.counted_down, color=ORANGE, label="counting down")
        if example.truth is not None:
            panel.plot(example.age, example.truth, "--", color=INK, lw=1, label="true")
        title = f"{example.unit}: {len(example.age)} steps ahead"
        panel.set(title=title, xlabel=f"age, {life_unit}", ylim=(0, None))
    axes[0].set_ylabel(f"life left, {life_unit}")
    axes[0].legend()
    note = (
        "Iterated from the left edge with no further readings, at the unit's recent load. It is "
        "the life left should the unit still be running then, and so levels off. Counting down "
        "is the last estimate less the time elapsed."
    )
    return figure, "NARX forecast", note
