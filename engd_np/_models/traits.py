"""What one evaluation shows of a user's function, so that nobody has to declare it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._autodiff import Tape, weight_arrays
from .._backend import Array, Backend
from .._settings import OwnModels, Trials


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
    tape, start = record(theta0), backend.to_host(theta0)
    arrays = tuple(indices for indices in weight_arrays(tape) if indices.size >= OwnModels.least_array)
    traits = Traits(-(-tape.floats() // tape.values[0].size), arrays)
    signs = (min((start[own] > 0).sum(), (start[own] < 0).sum()) for own in arrays)
    layers = sum(own.size if own.ndim > 1 else 2 * fewer for own, fewer in zip(arrays, signs, strict=True))
    is_layered = layers > OwnModels.layer_share * len(start)
    may_spare = len(start) > Trials.most_small and start.any() and not is_bounded
    if not (may_spare and (is_wide or (is_layered and _is_nonlinear(record, tape)))):
        return traits
    sizes = abs(start)
    for indices in arrays:
        sizes[indices] = np.sqrt(np.mean(start[indices] ** 2))
    return traits._replace(
        first_sizes=backend.asarray(np.minimum(np.where(sizes > 0, sizes / OwnModels.small_weight, 1), 1))
    )


def _is_nonlinear(record: Callable[[Array], Tape], tape: Tape) -> bool:
    (here,), (nearer,), (nearest,) = tape.values, *(record(factor * tape.theta.value).values for factor in (0.9, 0.8))
    return not tape.backend.norm(here - 2 * nearer + nearest) < OwnModels.straight * tape.backend.norm(here - nearest)
