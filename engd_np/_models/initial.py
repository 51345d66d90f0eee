"""Starting weights.

A first-layer neuron is a ridge with a direction, a steepness and a place. Spreading
those evenly, instead of drawing each weight on its own, is worth about a digit.
"""

from dataclasses import replace

import numpy as np

from .._backend import HostArray
from .deep import Deep
from .network import Network
from .shallow import Shallow
from .spectral import Waves

_GOLDEN = (5**0.5 - 1) / 2
_PLASTIC = 1.324717957244746
"""What the golden ratio is to a circle, this root of x³ = x + 1 is to a square."""
_OUTPUT_SIZE = 0.1
_SPIRALS = {1: (1.1, 1.0), 2: (0.13, 0.85), 3: (0.3, 0.52)}
"""In each dimension, c and p in the length c·jᵖ of the j-th frequency."""


def network(
    hidden: tuple[int, ...],
    activation: str,
    centre: tuple[float, ...],
    half_width: tuple[float, ...],
    offset: float = 0.0,
    scale: float = 1.0,
) -> Network:
    return (Shallow if len(hidden) == 1 else Deep)(hidden, activation, centre, half_width, offset, scale)


def _directions(count: int, dimension: int, rng: np.random.Generator) -> HostArray:
    if dimension == 1:
        return np.resize([1.0, -1.0], (count, 1))
    if dimension == 2:
        angles = 2 * np.pi * (np.arange(count) * _GOLDEN + rng.random())
        return np.column_stack([np.cos(angles), np.sin(angles)])
    gaussian = rng.normal(size=(count, dimension))
    return np.asarray(gaussian / np.linalg.norm(gaussian, axis=1, keepdims=True))


def _steepness(model: Network, count: int, rng: np.random.Generator) -> HostArray:
    """Steeper when there are more ridges to each direction, and so less room for each."""
    width, dimension = model.hidden[0], model.dimension
    typical = (
        max(1.0, (width / 8) ** 0.75)
        if dimension == 1
        else 1.4 * min(4, width / 64) ** (0.5 / dimension) * (2 / dimension) ** 0.5
    )
    return typical * (2 if model.activation == "sin" else 1) * rng.uniform(0.5, 1.5, count)


def draw(model: Network, rng: np.random.Generator) -> HostArray:
    width, dimension = model.hidden[0], model.dimension
    steepness = _steepness(model, width, rng)
    places = (1.2 if dimension == 1 else 1.55) * (np.arange(width) + 0.5) / width
    layers = [steepness[:, None] * np.column_stack([_directions(width, dimension, rng), places])]
    layers += [rng.normal(size=shape) / np.sqrt(shape[1]) for shape in model.shapes[1:-1]]
    output = model.shapes[-1]
    layers.append(rng.normal(size=output) * _OUTPUT_SIZE * min(1, 8 / np.sqrt(output[1])))
    return model.pack(layers)


def waves(like: Network, width: int, rng: np.random.Generator) -> Waves:
    """Waves in a network's units. Their frequencies spiral outwards over half of space, as −k adds nothing to k."""
    order, (spacing, power) = np.arange(width // 2), _SPIRALS[like.dimension]
    if like.dimension == 1:
        directions = np.ones((len(order), 1))
    elif like.dimension == 2:
        angles = np.pi * (order * _GOLDEN + rng.random())
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
    else:
        heights, turns = (order / _PLASTIC ** np.array([[1], [2]]) + rng.random((2, 1))) % 1
        radii, angles = np.sqrt(1 - heights**2), 2 * np.pi * turns
        directions = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    frequencies = spacing * (order[:, None] + rng.uniform(0.4, 0.6)) ** power * directions
    return Waves((width,), "sin", like.centre, like.half_width, like.offset, like.scale, frequencies=frequencies)


def widen(model: Network, theta: HostArray, through: HostArray, rng: np.random.Generator) -> tuple[Network, HostArray]:
    """The same function, with a silent new neuron in every layer for each point (a column of `through`).

    The first layer's new ridges pass through those points.
    """
    count = through.shape[1]
    wider = replace(model, hidden=tuple(width + count for width in model.hidden))
    layers = wider.unpack(draw(wider, rng))
    places, steepness = model.inputs(through)[:-1].T, _steepness(wider, count, rng)
    if model.dimension == 1 and count > 2:  # where the points crowd, so does the detail
        spacing = np.sort(abs(places - places.T), axis=1)[:, min(3, count - 1)]
        steepness = np.maximum(steepness, 1 / np.maximum(spacing, 1e-3))
    weights = steepness[:, None] * _directions(count, model.dimension, rng)
    layers[0][-count:] = np.column_stack([weights, -(weights * places).sum(axis=1)])
    for layer, old in zip(layers, model.unpack(theta), strict=True):
        rows, columns = old.shape
        layer[:rows] = 0
        layer[:rows, : columns - 1], layer[:rows, -1] = old[:, :-1], old[:, -1]
    return wider, wider.pack(layers)


def reframe(model: Network, theta: HostArray, axis: int, low: float, high: float) -> tuple[Network, HostArray]:
    """The same function, with another range of one coordinate mapped to [−1, 1]."""
    centre, half_width = list(model.centre), list(model.half_width)
    centre[axis], half_width[axis] = (low + high) / 2, (high - low) / 2
    first, *rest = model.unpack(theta.copy())
    first[:, -1] += first[:, axis] * (centre[axis] - model.centre[axis]) / model.half_width[axis]
    first[:, axis] *= half_width[axis] / model.half_width[axis]
    return replace(model, centre=tuple(centre), half_width=tuple(half_width)), model.pack([first, *rest])
