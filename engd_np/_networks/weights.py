"""Starting weights.

A first-layer neuron is a ridge with a direction, a steepness and a place. Spreading
those evenly, instead of drawing each weight on its own, is worth about a digit.
"""

import numpy as np

from .._backend import HostArray

GOLDEN = (5**0.5 - 1) / 2
_OUTPUT_SIZE = 0.1
"""Small, so that a field starts near its offset."""


def ridge_directions(count: int, dimension: int, rng: np.random.Generator) -> HostArray:
    if dimension == 1:
        return np.resize([1.0, -1.0], (count, 1))
    if dimension == 2:
        angles = 2 * np.pi * (np.arange(count) * GOLDEN + rng.random())
        return np.column_stack([np.cos(angles), np.sin(angles)])
    gaussian = rng.normal(size=(count, dimension))
    return np.asarray(gaussian / np.linalg.norm(gaussian, axis=1, keepdims=True))


def ridge_steepness(width: int, dimension: int, activation: str, count: int, rng: np.random.Generator) -> HostArray:
    """Steeper when there are more ridges to each direction, and so less room for each."""
    typical = (
        max(1.0, (width / 8) ** 0.75)
        if dimension == 1
        else 1.4 * min(4, width / 64) ** (0.5 / dimension) * (2 / dimension) ** 0.5
    )
    return typical * (2 if activation == "sin" else 1) * rng.uniform(0.5, 1.5, count)


def starting_layers(shapes: list[tuple[int, int]], activation: str, rng: np.random.Generator) -> list[HostArray]:
    width, dimension = shapes[0][0], shapes[0][1] - 1
    steepness = ridge_steepness(width, dimension, activation, width, rng)
    places = (1.2 if dimension == 1 else 1.55) * (np.arange(width) + 0.5) / width
    layers = [steepness[:, None] * np.column_stack([ridge_directions(width, dimension, rng), places])]
    layers += [rng.normal(size=shape) / np.sqrt(shape[1]) for shape in shapes[1:-1]]
    output = shapes[-1]
    layers.append(rng.normal(size=output) * _OUTPUT_SIZE * min(1, 8 / np.sqrt(output[1])))
    return layers
