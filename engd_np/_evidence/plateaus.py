"""Where a vanishing slope is no sign of a minimum: on a plateau, or while the energy still falls."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO
from .._core import Objective, Point, Status
from .verdict import FINAL

_NEAR = 1e-3
"""A true minimum without a tangent rises over this share of an entry's size, as θ² + 1 does."""
_FAR = 4.0 ** np.arange(11)
"""An entry that changes nothing over so many times its size is not used at all."""
_NEGLIGIBLE = 1e-6
"""This share of the first residual is three digits beyond what a success promises."""
_LAST_ITERATIONS, _STILL_FALLING = 5, 0.1
"""A network whose energy fell by this share in its last iterations has not arrived."""


def has_vanished(energies: Sequence[float]) -> bool:
    """Return whether a sum of squares has fallen to rounding, so that nothing could lower it."""
    return 0 <= min(energies) <= AMPLIFIED_ROUNDING**2 * energies[0]


def is_negligible(energies: Sequence[float]) -> bool:
    """Return whether a sum of squares has fallen so far that its fit is a success, though it may fall on."""
    return 0 <= min(energies) <= _NEGLIGIBLE**2 * energies[0]


def is_still_falling(energies: Sequence[float], status: Status) -> bool:
    """Return whether a budget has ended a run in mid-descent.

    A network's Gram matrix is singular by design, and no decrement shows what its softest modes will yet gain.
    """
    if status in FINAL or has_vanished(energies):
        return False
    recent = energies[-1 - _LAST_ITERATIONS :]
    return recent[0] - min(recent) > _STILL_FALLING * abs(min(recent))


def _changes(objective: Objective, point: Point, entry: int, steps: Collection[float]) -> Iterator[bool]:
    """Yield whether the energy changes over each step in one entry. A function that refuses the step has changed."""
    unit = objective.backend.asarray(np.arange(len(point.theta)) == entry)
    for step in steps:
        energy = np.nan
        with suppress(Exception):
            energy = objective.evaluate(point.theta + step * unit).energy
        yield not abs(energy - point.energy) <= AS_GOOD_AS_ZERO * point.size**2


def entries_on_plateau(objective: Objective, point: Point) -> list[int]:
    """Return the entries of a small model's θ that change nothing nearby, but do farther off."""
    if objective.is_redundant:
        return []
    linear, backend = objective.linearise(point), objective.backend
    sizes = np.where(backend.to_host(point.theta), backend.to_host(linear.sizes), 1.0)
    effects = backend.to_host(linear.scales) * sizes, abs(backend.to_host(linear.gradient)) * sizes / point.size
    found = []
    for entry in np.flatnonzero(np.maximum(*effects) <= AMPLIFIED_ROUNDING * point.size).tolist():
        is_flat = not all(_changes(objective, point, entry, sizes[entry] * _NEAR * np.array([1, -1])))
        if is_flat and any(_changes(objective, point, entry, sizes[entry] * np.append(_FAR, -_FAR))):
            found.append(entry)
    return found
