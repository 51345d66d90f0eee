"""Starting weights.

A first-layer neuron is a ridge with a direction, a steepness and a place. Spreading
those evenly, instead of drawing each weight on its own, is worth about a digit.
"""

import numpy as np

from .._backend import HostArray

GOLDEN = (5**0.5 - 1) / 2
_OUTPUT_SIZE, _FULL_WIDTH = 0.1, 64
"""The last weights are small, so that a field starts near its offset, and smaller still beyond this width."""
_WIDTH_ON_LINE, _POWER_ON_LINE = 8, 0.75
"""On a line, so many ridges have a steepness of 1. It grows more slowly than their number, so that they overlap."""
_STEEPNESS, _MOST_WIDTH = 1.4, 256
"""This is the steepness of `_FULL_WIDTH` ridges in the plane. It stops growing at the second width."""
_REACH_ON_LINE, _REACH = 1.2, 1.55
"""The ridges lie up to so many half widths from the centre, which is a little beyond the domain's corners."""


def ridge_directions(count: int, dimension: int, rng: np.random.Generator) -> HostArray:
    if dimension == 1:
        return np.resize([1.0, -1.0], (count, 1))
    if dimension == 2:
        angles = 2 * np.pi * (np.arange(count) * GOLDEN + rng.random())
        return np.column_stack([np.cos(angles), np.sin(angles)])
    gaussian = rng.normal(size=(count, dimension))
    return np.asarray(gaussian / np.linalg.norm(gaussian, axis=1, keepdims=True))


def ridge_steepness(width: int, dimension: int, activation: str, count: int, rng: np.random.Generator) -> HostArray:
    """Ridges are steeper when there are more to each direction, and so less room for each."""
    if dimension == 1:
        typical = max(1.0, (width / _WIDTH_ON_LINE) ** _POWER_ON_LINE)
    else:
        crowding = (min(width, _MOST_WIDTH) / _FULL_WIDTH) ** (0.5 / dimension)
        typical = _STEEPNESS * crowding * (2 / dimension) ** 0.5
    if activation == "sin":
        typical *= 2
    return typical * (0.5 + rng.random(count))


def starting_layers(shapes: list[tuple[int, int]], activation: str, rng: np.random.Generator) -> list[HostArray]:
    (width, inputs), *inner, output = shapes
    dimension = inputs - 1
    steepness = ridge_steepness(width, dimension, activation, width, rng)
    places = (_REACH_ON_LINE if dimension == 1 else _REACH) * (np.arange(width) + 0.5) / width
    layers = [steepness[:, None] * np.column_stack([ridge_directions(width, dimension, rng), places])]
    layers += [rng.normal(size=shape) / np.sqrt(shape[1]) for shape in inner]
    layers.append(rng.normal(size=output) * _OUTPUT_SIZE * min(1, np.sqrt(_FULL_WIDTH) / np.sqrt(output[1])))
    return layers
