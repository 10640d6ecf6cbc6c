"""The paper's random split of starts. It measures interpolation, not skill on a new unit."""

from collections.abc import Sequence

import numpy as np

from prognostics.lives.track import Track


def blocks_of(track: Track) -> np.ndarray:
    """For each row, the block of the life that it ends with."""
    hours_not_entered = track.life.end_age - track.end_age
    return np.searchsorted(track.life.age, track.age + hours_not_entered - 1e-6 * track.step)


def training_half(tracks: Sequence[Track], seed: int) -> list[np.ndarray]:
    """For each row, whether its start is in the training half.

    In a life of a single run, such as a history in cycles, each row counts as a start.
    """
    random = np.random.default_rng(seed)
    masks = []
    for track in tracks:
        starts, start = np.unique(track.life.start[blocks_of(track)], return_inverse=True)
        if len(starts) == 1:
            starts = start = np.arange(len(track))
        masks.append((random.permutation(len(starts)) % 2 == 0)[start])
    return masks
