"""Gauss rules on the parts of a box that quadrics cut, and on those quadrics (after Saye, 2015 and 2022).

Along each line of the innermost axis, the surfaces are roots of quadratics. Those roots are smooth functions of the
other coordinates, except where one leaves the box, two cross, or a pair vanishes. Those places are the zeros of
polynomials with one coordinate less, so the same rule applies to them. A cosine removes the square root that an
integrand has where a pair vanishes.

The jumps of a `Switch` end panels in the same way. They are found by search, and nothing marks where a pair vanishes.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from .._backend import AS_GOOD_AS_ZERO, SOLVE_ROUNDING, HostArray, Indices
from .bisection import without_rims
from .patches import SPACE
from .quadrics import Quadric
from .rules import legendre_nodes
from .switches import ROUGHLY, TO_ROUNDING, Switch, crossings_in, jumps, restricted

_BRANCH_REACH = 1.0
"""A square root that is further from a panel than so many of its widths costs Gauss's rule no digits."""
_REAL = 1e-3
"""Symmetry gives resultants double and fourfold roots, which rounding moves by up to ε^¼. One too many does no harm."""


class Nodes(NamedTuple):
    points: HostArray
    """One row for each coordinate."""
    weights: HostArray


class NodeCounts(NamedTuple):
    along_lines: int
    across_lines: int
    """In each panel, however short, as a polynomial can gather in it. Curved surfaces raise its degree here."""

    @staticmethod
    def like_gauss(count: int, dimension: int) -> "NodeCounts":
        """Return those that do in a cut box what so many nodes along each axis do in a whole one.

        In space the points take most of the time, so the rule is thinner there, and gives fewer digits.
        """
        return NodeCounts(count, count + 2 if dimension == SPACE else 2 * count + 2)


class _Level(NamedTuple):
    """A polynomial on [−1, 1]ᵈ, at whose zeros an integrand is not smooth."""

    coefficients: HostArray
    is_branch: bool = False
    """Whether the integrand may have a square root there."""


def _product(one: HostArray, other: HostArray) -> HostArray:
    """Return that of two polynomials."""
    found = np.zeros(np.add(one.shape, other.shape) - 1)
    for powers in np.argwhere(one).tolist():
        places = (slice(power, power + size) for power, size in zip(powers, other.shape, strict=True))
        found[*places] += one[*powers] * other
    return found


def _determinant(a: HostArray, b: HostArray, c: HostArray, d: HostArray) -> HostArray:
    """Return the polynomial a·d − b·c. What cancels to rounding is zero."""
    left, right = _product(a, d), _product(b, c)
    found = np.zeros(np.maximum(left.shape, right.shape))
    found[*map(slice, left.shape)] = left
    found[*map(slice, right.shape)] -= right
    return np.where(abs(found) > SOLVE_ROUNDING * max(abs(left).max(), abs(right).max()), found, 0.0)


def _by_power(coefficients: HostArray) -> list[HostArray]:
    """Return c, b and a of a·z² + b·z + c in the last coordinate."""
    parts = list(np.moveaxis(coefficients, -1, 0))
    return parts + [np.zeros_like(parts[0])] * (3 - len(parts))


def _resultant(one: HostArray, other: HostArray) -> HostArray:
    """Return a polynomial that vanishes where two quadratics in the last coordinate share a root."""
    (c, b, a), (other_c, other_b, other_a) = _by_power(one), _by_power(other)
    if not (a.any() or other_a.any()):
        return _determinant(b, c, other_b, other_c)
    outer, leading = _determinant(a, c, other_a, other_c), _determinant(a, b, other_a, other_b)
    if not leading.any():
        return outer
    return _determinant(outer, leading, _determinant(b, c, other_b, other_c), outer)


def _plane_resultant(one: HostArray, other: HostArray) -> HostArray:
    """Return the same for curves of any degree in a plane, by interpolating Sylvester's determinant."""
    degree = int(np.argwhere(one).sum(axis=1).max() * np.argwhere(other).sum(axis=1).max())
    places, size = chebyshev.chebpts1(degree + 1), one.shape[1] + other.shape[1] - 2
    matrices = np.zeros((len(places), size, size))
    row = 0
    for own in (one, other):
        values = polynomial.polyval(places, own / abs(own).max()).T
        for shift in range(size - own.shape[1] + 1):
            matrices[:, row, shift : shift + own.shape[1]] = values
            row += 1
    return np.asarray(polynomial.polyfit(places, np.linalg.det(matrices), degree))


def _own_events(level: _Level) -> Iterator[_Level]:
    """Yield where the roots of a level in its last coordinate leave the cube, or vanish."""
    coefficients, size = level.coefficients, level.coefficients.shape[-1]
    for end in (1.0, -1.0)[:size]:
        yield level._replace(coefficients=coefficients @ end ** np.arange(size))
    if size == 3:
        c, b, a = _by_power(coefficients)
        yield _Level(_determinant(b, 2 * a, 2 * c, b), is_branch=True)
    elif size > 3:  # two curved surfaces meet on a quartic
        slopes = coefficients[:, 1:] * np.arange(1.0, size)
        yield _Level(_plane_resultant(coefficients, slopes), is_branch=True)


def _crossing(one: _Level, other: _Level) -> Iterator[_Level]:
    """Yield where the roots of two levels meet."""
    sizes = one.coefficients.shape[-1], other.coefficients.shape[-1]
    if min(sizes) > 1:
        eliminate = _resultant if max(sizes) <= 3 else _plane_resultant
        yield _Level(eliminate(one.coefficients, other.coefficients), one.is_branch or other.is_branch)


def _pruned(levels: Sequence[_Level]) -> list[_Level]:
    """Return the levels without zero coefficients at their ends, and without those that have no zero near the cube."""
    kept = []
    for coefficients, is_branch in levels:
        powers = np.argwhere(abs(coefficients) > SOLVE_ROUNDING * abs(coefficients).max())
        if powers.any():
            reach = (1 + _BRANCH_REACH * is_branch) ** powers.sum(axis=1)
            if 2 * abs(coefficients.flat[0]) <= abs(coefficients[*powers.T]) @ reach:
                kept.append(_Level(coefficients[*map(slice, powers.max(axis=0) + 1)], is_branch))
    return kept


def _events(levels: Sequence[_Level]) -> list[_Level]:
    if not levels or levels[0].coefficients.ndim == 1:
        return []
    own = [event for level in levels for event in _own_events(level)]
    return _pruned(own + [event for pair in combinations(levels, 2) for event in _crossing(*pair)])


def _roots(coefficients: HostArray, base: HostArray) -> HostArray:
    """Return the real roots in the last coordinate, over each point of the others. NaN stands for a missing one."""
    series = coefficients[..., None] * np.ones(base.shape[1])
    for at in base:
        series = polynomial.polyval(at, series, tensor=False)
    degree = len(series) - 1
    if degree < 2:
        return np.asarray(-series[:-1] / series[-1]).T
    if degree == 2:
        c, b, a = series
        larger = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        return np.column_stack([larger / a, c / larger])
    companions = np.tile(np.eye(degree, k=-1), (base.shape[1], 1, 1))
    companions[:, :, -1] = np.nan_to_num(-series[:-1] / series[-1], posinf=0.0, neginf=0.0).T
    roots = np.linalg.eigvals(companions)
    return np.where(abs(roots.imag) < _REAL, roots.real, np.nan)


class _Panels(NamedTuple):
    """The parts of some lines between the roots on them."""

    lines: Indices
    lows: HostArray
    highs: HostArray
    branches: HostArray
    """Panels × the places on their lines at which an integrand may have a square root."""


def _panels(levels: Sequence[_Level], base: HostArray, switch: Switch | None, passes: int) -> _Panels:
    roots = [_roots(level.coefficients, base) for level in levels]
    searched = [jumps(switch, base, passes)] if switch else []
    ends = np.hstack([np.tile([-1.0, 1.0], (base.shape[1], 1)), *roots, *searched])
    ends = np.sort(np.clip(ends, -1, 1))
    lines, places = np.nonzero(ends[:, 1:] - ends[:, :-1] > AS_GOOD_AS_ZERO)
    branches = [found for found, level in zip(roots, levels, strict=True) if level.is_branch]
    return _Panels(lines, ends[lines, places], ends[lines, places + 1], np.hstack([ends[:, :0], *branches])[lines])


def _in_panels(panels: _Panels, count: int) -> tuple[Indices, HostArray, HostArray]:
    """Return the panel, the place and the weight of each node."""
    _, lows, highs, branches = panels
    widths, owners = highs - lows, np.repeat(np.arange(len(lows)), count)
    nodes, weights = legendre_nodes(count)
    shares, weights = np.tile([(nodes + 1) / 2, weights / 2], len(lows))
    places, slopes = lows[owners] + widths[owners] * shares, widths[owners]
    if not branches.size:
        return owners, places, weights * slopes

    # The nearest branch on either side, in widths from the panel. A cosine runs from one to the other.
    relative = (branches - lows[:, None]) / widths[:, None]
    before = np.where(relative < 0.5, -relative, np.inf).min(axis=1).clip(0)
    after = np.where(relative > 0.5, relative - 1, np.inf).min(axis=1).clip(0)
    is_near = (np.minimum(before, after) < _BRANCH_REACH)[owners]
    before, after = (np.minimum(gap, 4 * _BRANCH_REACH)[owners] for gap in (before, after))
    span = before + 1 + after
    first, last = np.arcsin(np.sqrt(before / span)), np.arccos(np.sqrt(after / span))
    angles = first + (last - first) * shares
    mapped = lows[owners] + widths[owners] * (span * np.sin(angles) ** 2 - before)
    stretch = span * np.sin(2 * angles) * (last - first)
    return owners, np.where(is_near, mapped, places), weights * slopes * np.where(is_near, stretch, 1.0)


def _heights(levels: Sequence[_Level], base: HostArray, with_faces: bool) -> HostArray:
    """Return the levels' roots over each point, in their order. One that is missing is on the upper face."""
    faces = np.tile([-1.0, 1.0] if with_faces else [], (base.shape[1], 1))
    heights = np.hstack([faces, *(_roots(level.coefficients, base) for level in levels)])
    return np.sort(np.nan_to_num(heights, nan=1.0).clip(-1, 1))


def _under(levels: Sequence[_Level], switch: Switch | None, dimension: int, counts: NodeCounts) -> Nodes:
    """Return a rule in all coordinates but the last. A jump is an event where it meets a face or a level."""
    events = switch and restricted(switch, partial(_heights, levels, with_faces=True))
    return _base(_events(levels), events, ROUGHLY, dimension - 1, counts)


def _base(levels: Sequence[_Level], switch: Switch | None, passes: int, dimension: int, counts: NodeCounts) -> Nodes:
    """Return a rule on the cube for an integrand that is smooth but at these zeros and jumps."""
    if not dimension:
        return Nodes(np.zeros((0, 1)), np.ones(1))
    base = _under(levels, switch, dimension, counts)
    panels = _panels(levels, base.points, switch, passes)
    owners, places, weights = _in_panels(panels, counts.across_lines)
    lines = panels.lines[owners]
    return Nodes(np.vstack([base.points[:, lines], places]), base.weights[lines] * weights)


class _Frame:
    """A box as the cube [−1, 1]ᵈ, with its axes in the order of integration, from the outermost."""

    def __init__(self, box: HostArray, leading: Sequence[Quadric], switch: Switch | None) -> None:
        """The innermost axis is the one along which the `leading` surfaces are steepest, or else the jumps."""
        self._box = box
        self.halves = (box[:, 1] - box[:, 0]) / 2
        steepness = np.zeros(len(box))
        for quadric in leading:
            slopes = abs(quadric.gradients(box.mean(axis=1, keepdims=True))[:, 0]) + quadric.squares * self.halves / 2
            steepness += slopes / slopes.max()
        crossings = crossings_in(box, switch) if switch else np.zeros(len(box))
        self.order = np.lexsort([crossings, steepness])
        self.switch = partial(self._on_cube, switch) if switch and crossings.any() else None
        """That on the cube, if it jumps there."""

    @cached_property
    def _rimless(self) -> HostArray:
        """The ends between which a switch is read, so that a jump right on a face is none of this box's."""
        return without_rims(self._box).T[..., None]

    def _on_cube(self, switch: Switch, points: HostArray) -> HostArray:
        lows, highs = self._rimless
        return switch(self.placed(points[:-1], points[-1]).clip(lows, highs))

    def levels(self, quadrics: Sequence[Quadric]) -> list[_Level]:
        return _pruned([_Level(quadric.on_cube(self._box).transpose(self.order)) for quadric in quadrics])

    def placed(self, base: HostArray, heights: HostArray) -> HostArray:
        on_cube = np.vstack([base, heights])[np.argsort(self.order)]
        return np.asarray(self._box[:, :1] + self.halves[:, None] * (on_cube + 1))


class Chords:
    """The pieces into which some quadrics, and the jumps of a switch, cut the lines of a rule through a box."""

    def __init__(
        self, box: HostArray, quadrics: Sequence[Quadric], counts: NodeCounts, switch: Switch | None = None
    ) -> None:
        self._frame = _Frame(box, quadrics, switch)
        self._counts = counts
        levels = self._frame.levels(quadrics)
        self._base = _under(levels, self._frame.switch, len(box), counts)
        self._panels = _panels(levels, self._base.points, self._frame.switch, TO_ROUNDING)
        self.lines = self._panels.lines
        """The line of each chord. The chords of one line follow each other, in their order."""
        self.shares = (self._panels.highs - self._panels.lows) / 2
        """The share of its line that each has."""

    @property
    def middles(self) -> HostArray:
        return self._frame.placed(self._base.points[:, self.lines], (self._panels.lows + self._panels.highs) / 2)

    def nodes(self, is_kept: np.ndarray) -> tuple[Nodes, Indices]:
        """Return a rule on some of the chords, with the chord of each node."""
        panels = _Panels(*(part[is_kept] for part in self._panels))
        owners, heights, weights = _in_panels(panels, self._counts.along_lines)
        lines = panels.lines[owners]
        measure = self._frame.halves.prod() * self._base.weights[lines] * weights
        return Nodes(self._frame.placed(self._base.points[:, lines], heights), measure), np.flatnonzero(is_kept)[owners]


def on_surface(
    box: HostArray, surface: Quadric, others: Sequence[Quadric], counts: NodeCounts, switch: Switch | None
) -> Nodes:
    """Return a rule on the part of a surface in a box or on its face. Panels end at other surfaces and at jumps."""
    frame = _Frame(box, [surface], switch)
    axis, cutters = frame.order[-1], frame.levels(others)
    own = surface.on_cube(box).transpose(frame.order)
    level = _Level(own[..., : 3 if surface.squares[axis] else 2])
    events = list[_Level]()
    if len(box) > 1:
        events += _own_events(level) if surface.across is None else []
        for cutter in cutters:
            is_upright = cutter.coefficients.shape[-1] == 1
            events += _own_events(cutter) if is_upright else _crossing(level, cutter)
    on_it = frame.switch and restricted(frame.switch, partial(_heights, [level], with_faces=False))
    base = _base(_pruned(events), on_it, TO_ROUNDING, len(box) - 1, counts)

    if surface.across is not None:
        points = frame.placed(base.points, np.zeros(len(base.weights)))
        points[axis] = surface.centre[axis]
        return Nodes(points, base.weights * frame.halves.prod() / frame.halves[axis])
    roots = _roots(level.coefficients, base.points)
    lines, places = np.nonzero(abs(roots) < 1)
    points = frame.placed(base.points[:, lines], roots[lines, places])
    gradients = surface.gradients(points)
    steepness = np.linalg.norm(gradients, axis=0) / abs(gradients[axis])
    return Nodes(points, base.weights[lines] * steepness * frame.halves.prod() / frame.halves[axis])
