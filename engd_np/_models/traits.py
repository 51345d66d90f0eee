"""What one evaluation shows of a user's function, so that nobody has to declare it."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._autodiff import Tape, weight_arrays
from .._backend import AMPLIFIED_ROUNDING, Array, Backend, HostArray
from .._core import SMALL_MODEL

_LEAST_ARRAY = 6
"""A shorter array may be a list of quantities in different units."""
_LAYER_SHARE = 0.15
"""A network has more of θ in matrices, or in vectors of both signs. A physical model has none."""
_SMALL_WEIGHT = 0.03
"""A network's weights are of order 1, unless they start below this for the sake of units."""
_STEP = 0.1
"""A relative step in θ of this size shows whether a function bends."""


class Traits(NamedTuple):
    floats_per_point: int = 1
    arrays: tuple[NDArray[np.intp], ...] = ()
    """The indices of weights that the function uses together, and that therefore share a unit."""
    first_sizes: Array | None = None
    """If it has weights to spare, the size of each at the start."""


def traits_of(
    record: Callable[[Array], Tape], theta0: Array, backend: Backend, is_wide: bool = False, is_bounded: bool = False
) -> Traits:
    """It has weights to spare if they outnumber its values, or if it is a network.

    A network is nonlinear, and has many weights in matrices, or in vectors that start on both sides of zero.
    Weights are never spare if they may have to be held at a bound, or if the start gives none of them a size.
    """
    tape = record(theta0)
    start = backend.to_host(theta0)
    arrays = tuple(indices for indices in weight_arrays(tape) if indices.size >= _LEAST_ARRAY)
    traits = Traits(ceil(tape.floats() / tape.values[0].size), arrays)
    if len(start) <= SMALL_MODEL or not start.any() or is_bounded:
        return traits
    in_layers = sum(_weights_in_layer(start[indices]) for indices in arrays)
    if not (is_wide or (in_layers > _LAYER_SHARE * len(start) and _is_nonlinear(record, tape))):
        return traits

    sizes = abs(start)
    for indices in arrays:
        sizes[indices] = np.sqrt(np.mean(start[indices] ** 2))
    sizes = np.where(sizes > 0, sizes / _SMALL_WEIGHT, 1)
    return traits._replace(first_sizes=backend.asarray(np.minimum(sizes, 1)))


def _weights_in_layer(weights: HostArray) -> int:
    """Count all of a matrix, and of a vector as many as pair up with opposite signs."""
    if weights.ndim > 1:
        return weights.size
    return 2 * int(min((weights > 0).sum(), (weights < 0).sum()))


def _is_nonlinear(record: Callable[[Array], Tape], tape: Tape) -> bool:
    """Take a second difference on the way from θ towards zero."""
    (here,) = tape.values
    (nearer,), (nearest,) = (record((1 - steps * _STEP) * tape.theta.value).values for steps in (1, 2))
    bend = tape.backend.norm(here - 2 * nearer + nearest)
    return not bend < AMPLIFIED_ROUNDING * tape.backend.norm(here - nearest)
