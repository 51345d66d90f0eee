"""Activation functions, each as the endless sequence σ, σ′, σ″, … at given z."""

from collections.abc import Callable, Iterator
from itertools import count
from math import comb

from .._backend import Array, Namespace


def _tanh(z: Array, xp: Namespace) -> Iterator[Array]:
    """Leibniz's rule applied to σ′ = 1 − σ²."""
    known = [xp.tanh(z)]
    del z
    yield known[0]
    for order in count():
        following = known[0] * known[order]
        for low in range(1, order // 2 + 1):
            product = known[low] * known[order - low]
            product *= comb(order, low) / (2 if 2 * low == order else 1)
            following += product
        if order:
            following *= -2.0
        else:
            xp.subtract(1.0, following, out=following)
        known.append(following)
        yield following


def sine_and_cosine(z: Array, xp: Namespace) -> tuple[Array, Array]:
    """Both from tan(z/2), which NumPy vectorises, to an absolute error of a few ε."""
    tangent = xp.tan(z / 2)
    factor = 2 / (1 + tangent * tangent)
    return tangent * factor, factor - 1


def _sine(z: Array, xp: Namespace) -> Iterator[Array]:
    value, slope = sine_and_cosine(z, xp)
    yield value
    while True:
        yield slope
        value, slope = slope, -value


ACTIVATIONS: dict[str, Callable[[Array, Namespace], Iterator[Array]]] = {"tanh": _tanh, "sin": _sine}


class ActivationDerivatives:
    """`self[k]` is the k-th derivative of an activation at z, computed on first use."""

    def __init__(self, activation: str, z: Array, xp: Namespace) -> None:
        self._source = ACTIVATIONS[activation](z, xp)
        self._known: list[Array] = []

    def __getitem__(self, order: int) -> Array:
        while len(self._known) <= order:
            self._known.append(next(self._source))
        return self._known[order]
