"""Networks of a given shape, and the same function on another network."""

from dataclasses import replace

import numpy as np

from .._backend import HostArray
from .deep import Deep
from .network import Network
from .shallow import Shallow
from .weights import ridge_directions, ridge_steepness

_NEIGHBOUR, _LEAST_SPACING = 3, 1e-3
"""On a line, a new ridge is as wide as the way to this neighbour among the new ones, but no thinner than this."""


def network(
    hidden: tuple[int, ...],
    activation: str,
    centre: tuple[float, ...],
    half_width: tuple[float, ...],
    offset: float = 0.0,
    scale: float = 1.0,
) -> Network:
    return (Shallow if len(hidden) == 1 else Deep)(hidden, activation, centre, half_width, offset, scale)


def widen(model: Network, theta: HostArray, through: HostArray, rng: np.random.Generator) -> tuple[Network, HostArray]:
    """Return the same function, with a silent new neuron in every layer for each point (a column of `through`).

    The first layer's new ridges pass through those points.
    """
    count = through.shape[1]
    wider = replace(model, hidden=tuple(width + count for width in model.hidden))
    layers = wider.unpack(wider.draw(rng))
    places = model.inputs(through)[:-1].T
    steepness = ridge_steepness(wider.hidden[0], model.dimension, model.activation, count, rng)
    if model.dimension == 1 and count > 2:  # where the points crowd, so does the detail
        spacing = np.sort(abs(places - places.T), axis=1)[:, min(_NEIGHBOUR, count - 1)]
        steepness = np.maximum(steepness, 1 / np.maximum(spacing, _LEAST_SPACING))
    weights = steepness[:, None] * ridge_directions(count, model.dimension, rng)
    layers[0][-count:] = np.column_stack([weights, -(weights * places).sum(axis=1)])
    for layer, old in zip(layers, model.unpack(theta), strict=True):
        rows, columns = old.shape
        layer[:rows] = 0
        layer[:rows, : columns - 1] = old[:, :-1]
        layer[:rows, -1] = old[:, -1]
    return wider, wider.pack(layers)
