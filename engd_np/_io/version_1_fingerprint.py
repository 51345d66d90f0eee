"""Frozen: how a version 1 file recognises its problem. No number here may change.

For each term, its marks are a checksum of the term's values at some random points, with waves for the
networks; one of each coordinate of those points; and one of each given subexpression of the term and of
its derivatives. Which subexpressions those are is up to the rules of differentiation, so of the last
kind only the user's own numbers and data are sought.

The points lie on the domains' patches, so a change of those must keep the samples in the tests opening.
"""

from collections.abc import Mapping
from functools import cache
from math import prod
from typing import Any

import numpy as np

from .._assembly.evaluator import Site, given_values
from .._assembly.statement import Statement
from .._backend import Backend
from .._geometry import Cell, Patch, Rule, Trimmed, join, scatter
from .._language import (
    ZERO,
    Data,
    Domain,
    Energy,
    Field,
    FieldValue,
    Numeral,
    Parameter,
    Points,
    Sensitivities,
    Term,
    is_pointwise,
    leaves_of,
    walk,
)
from .._models import Formula
from .fingerprint import OTHER_NUMBERS, OTHER_OPTIONS

_OF_RULES = (0.0, 1.0, -1.0, 2.0, 0.5)
"""Constants that a later rule of differentiation might bring in."""


def difference(saved: Mapping[str, Any], statement: Statement, backend: Backend) -> str | None:
    if saved["options"] != _options(statement):
        return OTHER_OPTIONS
    marks, after, rule = np.array(saved["marks"]), 0, cache(_rule)

    def places_of(values: Any) -> np.ndarray:
        return np.flatnonzero(np.isclose(marks, _checksum(values), rtol=1e-11, atol=0))

    for term in statement.terms:
        domain = term._given or term.domain
        whole = Rule.uniform({}) if domain is None else rule(domain)
        site = Site.of(whole, slice(None, None, 1 + len(whole) // 500 if isinstance(domain, Points) else 1))
        run = [_values(term, site, rule, statement, backend), *site.points.values()]
        starts = set.intersection(*(set((places_of(values) - offset).tolist()) for offset, values in enumerate(run)))
        nodes = list(walk([term.expression], is_pointwise))
        given: list[Any] = [node._value for node in nodes if isinstance(node, Numeral) and node._value not in _OF_RULES]
        given += [node._values for node in nodes if isinstance(node, Data)]
        given += term._given._locations.values() if term._given else []
        if max(starts, default=-1) < after or not all(places_of(values).size for values in given):
            return OTHER_NUMBERS
        after = min(start for start in starts if start >= after) + len(run)
    return None


def _checksum(values: Any) -> float:
    finite = np.nan_to_num(np.atleast_1d(values), posinf=0, neginf=0)
    return float((abs(finite) + finite / 2) @ np.linspace(1, 2, len(finite)))


def _options(statement: Statement) -> list[str]:
    options = []
    for term in statement.terms:
        leaves = [
            (statement.index[leaf._field], leaf._orders)
            if isinstance(leaf, FieldValue)
            else (statement.index[leaf], ())
            for leaf in leaves_of(term.expression)
            if isinstance(leaf, FieldValue | Parameter)
        ]
        count = term.points if isinstance(term.points, int) else len(term._given or ())
        options.append(f"{term.weight!r} {count} {sorted(leaves)}")
    return options + [
        f"{one._hidden} {one._activation}" if isinstance(one, Field) else "" for one in statement.unknowns
    ]


def _values(term: Term, site: Site, rule: Any, statement: Statement, backend: Backend) -> Any:
    """Return a residual, or an energy's derivative along the waves."""

    def nodes(roots: list[Any], offset: float, scale: float) -> dict[Any, Any]:
        def stand_in(leaf: Parameter | FieldValue, args: list[Any]) -> Any:
            if isinstance(leaf, Parameter):
                return leaf.start
            points = np.broadcast_arrays(*map(np.atleast_1d, args))
            if leaf._field._formula:
                function, theta = leaf._field._formula
                sampler = Formula(len(theta), function).at(np.array(points), [leaf._orders], backend)
                return backend.to_host(sampler(backend.asarray(theta)).values[leaf._orders])
            return scale * _waves(leaf, points, statement.index[leaf._field]) + (0.0 if any(leaf._orders) else offset)

        return given_values(roots, site, lambda leaf: rule(leaf._domain), stand_in)

    if not isinstance(term, Energy):
        return nodes([term.expression], 0.7, 0.2)[term.expression] * np.ones(site.count)
    leaves, slopes = leaves_of(term.expression), Sensitivities().of(term.expression)
    at, along = nodes([ZERO, *slopes.values()], 0.7, 0.2), nodes(leaves, 0.0, 1.0)
    return sum(at[slopes.get(leaf, ZERO)] * along[leaf] for leaf in leaves) * np.ones(site.count)


def _waves(leaf: FieldValue, points: Any, index: int) -> Any:
    total = 0.0
    for turn, amplitude in ((1, 1.3), (-1, 0.5)):
        phase, factor = turn + index + np.pi / 2 * sum(leaf._orders), amplitude
        for axis, name in enumerate(leaf._field._names):
            low, high = leaf._field.domain._bounds[name]
            wavenumber = turn**axis * (1.6 + 0.3 * turn * np.cos(2.4 * axis + index)) / ((high - low) / 2)
            phase = phase + wavenumber * (points[axis] - (low + high) / 2)
            factor = factor * wavenumber ** leaf._orders[axis]
        total = total + factor * np.sin(phase)
    return total


def _as_sampled(patch: Patch) -> Patch:
    """A cut that 4096 samples miss was not made."""
    is_missed = isinstance(patch, Trimmed) and not patch.window and patch.keep(scatter(patch.whole, 4096)).all()
    return _as_sampled(patch.whole) if isinstance(patch, Trimmed) and is_missed else patch


def _rule(domain: Domain) -> Rule:
    """Return about 24 random points."""
    if isinstance(domain, Points):
        return Rule.uniform(domain._locations)
    rng, locations, measures = np.random.default_rng(0), [], []
    patches = list(map(_as_sampled, domain._patches))
    demands = [[length**0.7 for length in _lengths(patch, domain)] for patch in patches]
    resolution = (24 / sum(map(prod, demands))) ** (1 / max(*map(len, demands), 1))
    for patch, demand in zip(patches, demands, strict=True):
        axes, count = len(demand), _count(demand, resolution)
        if axes and not patch.smooth:
            share = float(np.mean(patch.place(rng.random((axes, 4096)))[1] > 0))
            count = round(max(count, 8) / max(share, 1 / 4096))
        points, density = patch.place(rng.random((axes, count)))
        kept = density > 0 if axes else slice(None)
        locations.append({name: values[kept] for name, values in points.items()})
        measures.append(density[kept] / count)
    return Rule(join(locations), np.concatenate(measures), np.concatenate(measures))


def _lengths(patch: Patch, domain: Domain) -> list[float]:
    axes = len(patch.periodic)
    if isinstance(patch, Cell) or axes > 3:
        return [1.0] * axes
    lengths = []
    for axis in range(axes):
        unit = np.tile(np.repeat([0.05, 0.5, 0.95], 17), (axes, 1))
        unit[axis] = np.tile(np.linspace(0, 1, 17), 3)
        points, _ = patch.place(unit)
        lines = [
            points[name].reshape(3, 17) / (high - low) for name, (low, high) in domain._bounds.items() if low < high
        ]
        lengths.append(float(np.linalg.norm(np.diff(lines), axis=0).sum(axis=1).max()))
    return lengths


def _count(demand: list[float], resolution: float) -> int:
    shape: list[int] = []
    room = prod(resolution * one for one in demand)
    for axis, one in enumerate(demand):
        rest = prod(resolution * later for later in demand[axis:])
        shape.append(max(1, round(resolution * one * (room / rest) ** (1 / (len(demand) - axis)))))
        room /= shape[-1]
    return prod(shape) if len(demand) <= 3 else max(1, round(room * prod(shape)))
