"""Fitting a health index to a fleet, with or without failures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daq.store.records import Floats
from prognostics.health.departures import departures_of
from prognostics.health.index import HealthModel
from prognostics.health.limits import Limits
from prognostics.health.links import Link
from prognostics.health.scores import Score, fit_score
from prognostics.health.settings import DEFAULTS, HealthSettings
from prognostics.health.thresholds import choose_threshold
from prognostics.lives.preparation import Preparation
from prognostics.lives.track import BASELINE_STEPS, Track

# The engineering rule warns when this share of the way to the limits is gone.
_WARNING_SHARE = 0.5
_WARY_STARTS = 0.8
_WARIEST_SHARE = 0.75
_ANCHOR_FAILURES = 3


def fit_health(
    tracks: Sequence[Track],
    preparation: Preparation | None = None,
    settings: HealthSettings = DEFAULTS,
) -> HealthModel:
    """`preparation` made the tracks. Without it, limits are statistical and none can be stated."""
    tracks = [track for track in tracks if len(track)]
    limits = (
        Limits.physical(preparation, settings.limits)
        if preparation
        else Limits.statistical(len(tracks[0].signal_names))
    )
    each = [limits.aligned(found.smooth, found) for found in map(departures_of, tracks)]
    new = [rows for rows, track in zip(each, tracks, strict=True) if not track.arrived_used]
    healthy = np.concatenate([_settled_opening(rows) for rows in new or each])
    aligned = np.concatenate(each)
    worn = np.concatenate([1 - track.labels() / track.end_age for track in tracks])
    score = fit_score(settings.score, healthy, aligned, worn)
    limit_z = _limit_z(score, fit_score("c2-shrunk", healthy, aligned, worn), aligned)

    last_rows = [rows[-1] for rows, track in zip(each, tracks, strict=True) if track.failed]
    failure_z, failures = limit_z, 0
    if len(last_rows) >= _ANCHOR_FAILURES and not settings.limits:
        at_failure = float(np.median(score.z(np.array(last_rows))))
        # Failures that the sensors did not see coming say nothing about the scale.
        if at_failure > max(2 * score.healthy_level, 0.1 * limit_z):
            failure_z, failures = at_failure, len(last_rows)
    healthy_z = min(float(np.median(score.z(healthy))), failure_z / 10)
    link = Link.through(settings.link, healthy_z, failure_z)
    warning_z = min(_warning_share(tracks, preparation) * limit_z, failure_z / 2)
    model = HealthModel(limits, score, link, float(link.index(warning_z)), failures)
    if settings.threshold == "engineering":
        return model
    if not isinstance(settings.threshold, str):
        return replace(model, threshold=settings.threshold)
    healths = [model.along(track) for track in tracks]
    return replace(model, threshold=choose_threshold(settings.threshold, tracks, healths))


def _warning_share(tracks: Sequence[Track], preparation: Preparation | None) -> float:
    """A few starts have shown little of what the weather does to a sensor, so they need more."""
    if not preparation or all(map(len, preparation.basis.knots)):
        return _WARNING_SHARE
    starts = sum(len(np.unique(track.life.start)) for track in tracks)
    return min(_WARNING_SHARE + _WARY_STARTS / starts, _WARIEST_SHARE)


def _settled_opening(aligned: Floats) -> Floats:
    """Rows that are still healthy, and late enough for the baseline and filters to have settled."""
    end = min(len(aligned), BASELINE_STEPS * 3 // 2)
    return aligned[end // 3 : end]


def _limit_z(score: Score, distance: Score, aligned: Floats) -> float:
    """The limits lie at a distance of one. Other scores are matched to that on the worst rows."""
    reference = distance.z(aligned)
    worst = reference >= np.quantile(reference, 0.9)
    return float((score.z(aligned[worst]).sum() + 1e-9) / (reference[worst].sum() + 1e-9))
