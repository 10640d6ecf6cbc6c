"""What a trained model is and how far to trust it, in plain sentences."""

from prognostics.decision.predictor import Predictor
from prognostics.intervals.calibration import Calibration
from prognostics.intervals.conformal import GUARANTEE_UNITS
from prognostics.models.names import BASELINE

NO_FAILURE = (
    "No unit has failed yet, so there is a health index and no remaining life. "
    "Enter failures with `daq unit fail`, and train again."
)
_NO_CHANCES = f" Mission chances need {GUARANTEE_UNITS} failed units."


def interval_promise(calibration: Calibration) -> str:
    units = calibration.units
    if calibration.basis == "prior":
        return (
            "One unit has failed, and no other unit has tested this model. The interval comes from "
            "a prior: nine lives in ten lie within a factor of 2.5 of the expected one."
            + _NO_CHANCES
        )
    if calibration.basis == "few units":
        return (
            f"The 90% interval is not guaranteed: it rests on {units} failed units, of the "
            f"{GUARANTEE_UNITS} that calibration needs, and is widened to match." + _NO_CHANCES
        )
    if calibration.basis == "guaranteed":
        return (
            f"The 90% interval is calibrated on {units} units that took no part in fitting, which "
            "guarantees its coverage on average over units like them."
        )
    if calibration.method == "quantile":
        return f"The 90% interval is a quantile regression on {units} units, and is not calibrated."
    return (
        f"The interval is calibrated by cross-validation on {units} failed units. "
        "It aims at 90%, with a weaker guarantee than reserved units would give."
    )


def describe(predictor: Predictor) -> list[str]:
    preparation, failed = predictor.preparation, len(predictor.failed_units)
    lines = [
        f"Trained on {len(predictor.runs)} units, {failed} failed: {predictor.sort}.",
        f"Sensors: {', '.join(preparation.signal_names)}.",
        f"Conditions: {', '.join(preparation.basis.names) or 'none that vary'}.",
    ]
    for reason in dict.fromkeys(preparation.left_out.values()):
        names = [name for name, why in preparation.left_out.items() if why == reason]
        lines.append(f"Left out, as {reason}: {', '.join(names)}.")
    if predictor.blend is None:
        return [*lines, NO_FAILURE]
    blend = predictor.blend
    shares = zip(blend.members, blend.weights, strict=True)
    lines.append(f"Model: {' + '.join(f'{weight:.0%} {name}' for name, weight in shares)}.")
    return [*lines, *against_baseline(predictor), interval_promise(blend.calibration)]


def against_baseline(predictor: Predictor) -> list[str]:
    validation = predictor.validation
    if validation is None:
        return ["It cannot be compared with the age-only baseline until a second unit fails."]
    each = ", ".join(f"{name} {validation.errors(name)['rmse']:.3g}" for name in validation.members)
    origin = "simulated " * predictor.sort.simulated
    lines = [
        f"RMSE on {len(validation.units)} held-out {origin}units, over whole lives: "
        f"{validation.errors()['rmse']:.3g} {predictor.sort.life_unit} ({each})."
    ]
    if predictor.recipe.model != BASELINE:
        verdict = "beat" if validation.beats_baseline else "did NOT beat"
        lines.append(f"It {verdict} the age-only baseline.")
    return lines


def figures(predictor: Predictor) -> dict[str, object]:
    """The same facts as `describe`, for a program."""
    blend, validation = predictor.blend, predictor.validation
    return {
        "model": predictor.recipe.model if blend else None,
        "life_unit": predictor.sort.life_unit,
        "simulated": predictor.sort.simulated,
        "units": len(predictor.runs),
        "failed_units": len(predictor.failed_units),
        "sensors": predictor.preparation.signal_names,
        "conditions": predictor.preparation.basis.names,
        "left_out": predictor.preparation.left_out,
        "weights": blend and dict(zip(blend.members, blend.weights.tolist(), strict=True)),
        "interval": blend and blend.calibration.basis,
        "validation": validation and validation.errors(),
        "members": validation and {name: validation.errors(name) for name in validation.members},
        "beats_baseline": validation and validation.beats_baseline,
        "notes": describe(predictor),
    }
