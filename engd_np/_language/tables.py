"""Given functions that are no formulas."""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._backend import HostArray
from .complexes import Complex
from .expressions import ZERO, Call, Expression, Known, as_expression, opaque
from .operands import Operand

_JUMP = 1e-7
"""A step at a knot is rounding if it is under this share of the derivative's size."""
_OUTLINE = 2
"""So many places for each degree come within a few percent of a piece's extremes."""


class _SplineDerivative:
    """That of a SciPy spline's real or imaginary part. SciPy evaluates it, so it extrapolates as the spline does."""

    __name__ = "known"

    def __init__(self, spline: Any, part: Callable[[Any], Any], order: int) -> None:
        self.spline = spline
        self.part = part
        self.order = order
        self.knots: HostArray = spline.t if hasattr(spline, "t") else spline.x
        self.degree: int = spline.k if hasattr(spline, "t") else len(spline.c) - 1

    def __call__(self, values: HostArray) -> HostArray:
        return np.asarray(self.part(self.spline(values, self.order))).reshape(np.shape(values))

    @cached_property
    def _steps(self) -> HostArray:
        """The inner knots at which it jumps."""
        knots = np.unique(self.knots)
        below, above = (self(np.nextafter(knots[1:-1], side)) for side in (-np.inf, np.inf))
        size = np.fmax.reduce(abs(self(np.append(knots, (knots[1:] + knots[:-1]) / 2))))
        return np.asarray(knots[1:-1][abs(above - below) > _JUMP * size])

    @property
    def jumps(self) -> bool:
        return bool(len(self._steps))

    @cached_property
    def breaks(self) -> HostArray:
        """The knots between its different polynomials. There are none if it has a continuous curvature."""
        steps = [
            _SplineDerivative(self.spline, self.part, order)._steps for order in range(self.order, self.degree + 1)
        ]
        return np.unique(np.concatenate(steps)) if any(map(len, steps[:3])) else np.zeros(0)

    @cached_property
    def outline(self) -> tuple[HostArray, HostArray]:
        """Rising places, with its values there. Each piece has enough of them to show nearly its whole range."""
        knots = np.unique(self.knots)
        shares = np.linspace(0, 1, _OUTLINE * self.degree + 1, endpoint=False)
        places = np.append(knots[:-1, None] + np.diff(knots)[:, None] * shares, knots[-1])
        return places, self(places)


class Tabulated(Call):
    """A spline of any expression."""

    _function: _SplineDerivative

    def _maker(self) -> Callable[..., Expression]:
        return partial(_tabulated, self._function.spline, self._function.part, self._function.order)

    def _partial(self, position: int) -> Expression:
        return _tabulated(self._function.spline, self._function.part, self._function.order + 1, *self._args)

    @property
    def _is_discontinuous(self) -> bool:
        return self._function.jumps

    def _jumps_with(self, name: str) -> bool:
        return self._function.jumps


def _tabulated(spline: Any, part: Callable[[Any], Any], order: int, argument: Expression) -> Expression:
    function = _SplineDerivative(spline, part, order)
    if order > function.degree:
        return ZERO
    return Tabulated._node([argument], (id(spline), part, order), _function=function)


def is_table(node: Expression) -> bool:
    """Return whether it may hold any feature. An earlier solution's cells say where it has some."""
    return isinstance(node, Tabulated) or not node._has_slope


def is_users_own(node: Expression) -> bool:
    """Return whether it came from `known`. The library's own opaque functions, such as normals, never change."""
    return isinstance(node, Tabulated) or (isinstance(node, Known) and node._is_users_own)


def _is_spline(fn: Any) -> bool:
    """Whoever has one has imported that slow module."""
    module = sys.modules.get("scipy.interpolate")
    return module is not None and isinstance(fn, (module.PPoly, module.BPoly, module.BSpline))


def known(fn: Any, /, *coordinates: Any) -> Any:
    """Return a given function, such as a table.

    A SciPy `PPoly` or `BSpline` takes any expression, unknowns included, and has its derivatives. Any other `fn`
    has none. It takes one NumPy vector for each coordinate and returns one.

    Examples:
        >>> line = engd.Box(x=(0, 1))
        >>> (x,) = line.coordinates
        >>> engd.known(lambda at: np.interp(at, [0, 0.5, 1], [0, 1, 0]), x)
        known(x)
    """
    if not callable(fn) or isinstance(fn, Operand):
        raise TypeError(f"known takes a function first, as in known(fn, x, y), not {fn!r:.60}")
    if not coordinates:
        raise TypeError("known needs the coordinates that its function takes, as in known(fn, x, y)")
    args = [as_expression(arg) for arg in coordinates]
    if not (_is_spline(fn) and len(args) == 1):
        return opaque(fn, *args, is_users_own=True)
    if (width := np.size(fn(0.0))) != 1:
        raise ValueError(f"known: the spline has {width} values at each place; make one spline for each")
    real = _tabulated(fn, np.real, 0, *args)
    return Complex(real, _tabulated(fn, np.imag, 0, *args)) if np.iscomplexobj(fn.c) else real
