"""The size of each field and each misfit, read off the equations.

Each field is stood in for by offset + scale·(gentle waves). The offset is the mean of
the values that conditions and data give the field. The scale is the one at which the waves
change a term by as much as that term is off. Both follow any change of units exactly.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from .._backend import AS_GOOD_AS_ZERO, TINY, Backend, HostArray
from .._deadline import check_deadline
from .._geometry import Rule
from .._language import Domain, Expression, Field, FieldValue, Integral, Parameter, Points
from .._models import Formula
from .evaluator import Site
from .integrals import quadrature
from .points import scattered_rule
from .program import Program, check_integrals
from .sampling import places_of
from .stated_models import frame
from .statement import Role, Statement

_Sizes: TypeAlias = Mapping[Field, tuple[float, Any]]
"""The offset and the scale of each field. A scale may be a column of candidates."""

_POINTS, _MOST_DATA = 24, 500
"""So many points of a term, or so many of its data, are enough for an order of magnitude."""
_DECADES = 40
_CANDIDATES = 10.0 ** (np.arange(-2 * _DECADES, 2 * _DECADES + 1) / 2)[:, None]
"""The scales that are tried, two to a decade. They cover all SI units."""
_SWEEPS = 3
"""Scales spread through chains of so many coupled fields."""
_AMPLITUDE, _RADIANS = 1.3, 1.6
"""The larger wave has a mean square near 1, and about half a period across the domain."""
_SPREAD, _GOLDEN_ANGLE = 0.3, 2.4
"""The radians differ from axis to axis, so that no operator vanishes on the waves by symmetry."""


def _waves(leaf: FieldValue, points: HostArray, index: int) -> Any:
    """Return a derivative of two gentle waves, which differ from field to field.

    They cross, as one alone has no Gaussian curvature and no vorticity to advect.
    """
    total = 0.0
    for turn, amplitude in ((1, _AMPLITUDE), (-1, 0.5)):
        phase = turn + index + np.pi / 2 * sum(leaf._orders)
        factor = amplitude
        for axis, (centre, half_width) in enumerate(zip(*frame(leaf._field), strict=True)):
            radians = _RADIANS + _SPREAD * turn * np.cos(_GOLDEN_ANGLE * axis + index)
            wavenumber = turn**axis * radians / half_width
            phase = phase + wavenumber * (points[axis] - centre)
            factor = factor * wavenumber ** leaf._orders[axis]
        total = total + factor * np.sin(phase)
    return total


class Probe:
    """The terms at a few points that never change, with stand-ins for the fields."""

    def __init__(self, statement: Statement, backend: Backend) -> None:
        self._statement = statement
        self._backend = backend
        self._rule = cache(lambda domain: scattered_rule(domain, _POINTS))
        self._sites = [self._site(term._given or term.domain) for term in statement.terms]
        self._unscaled_values: dict[tuple[Program, int], dict[Expression, Any]] = {}
        for program in statement.programs:
            if program.has_integrals:
                check_integrals(program.expression, _POINTS, quadrature(1.0), backend)
        self._check_formulas()

    def _quadrature(self, integral: Integral) -> Rule:
        return self._rule(integral._domain)

    def _site(self, domain: Domain | None) -> Site:
        rule: Rule = Rule.uniform({}) if domain is None else self._rule(domain)
        return Site.of(rule, slice(None, None, 1 + len(rule) // _MOST_DATA if isinstance(domain, Points) else 1))

    def _check_formulas(self) -> None:
        for field, label in zip(self._statement.unknowns, self._statement.labels, strict=True):
            if isinstance(field, Field) and field._formula:
                function, theta = field._formula
                points = np.array([self._site(field.domain).points[name] for name in field._names])
                needs_slopes = self._statement.order(field) > 0
                what = f"the function of {label!r}"
                Formula(len(theta), function).check(theta, points, needs_slopes, what, self._backend)

    def _stand_in(self, leaf: FieldValue, points: HostArray) -> Any:
        """Return the values of a user's own function, or for any other field those of waves of scale 1."""
        field = leaf._field
        if field._formula:
            function, theta = field._formula
            sampler = Formula(len(theta), function).at(points, [leaf._orders], self._backend)
            return self._backend.to_host(sampler(self._backend.asarray(theta)).values[leaf._orders])
        return _waves(leaf, points, self._statement.index[field])

    def _unscaled(self, program: Program, site: Site) -> dict[Expression, Any]:
        """Return the values that no size changes: what is given, the parameters' starts and the stand-ins."""
        if (program, site.count) not in self._unscaled_values:
            values = program.evaluator.given(site, self._quadrature)
            for leaf in program.leaves:
                if isinstance(leaf, Parameter):
                    values[leaf] = leaf.start * np.ones(site.count)
                elif isinstance(leaf, FieldValue):
                    values[leaf] = self._stand_in(leaf, places_of(leaf._args, site, self._quadrature))
            self._unscaled_values[program, site.count] = values
        return self._unscaled_values[program, site.count]

    def _nodes(self, program: Program, site: Site, sizes: _Sizes) -> dict[Expression, Any]:
        check_deadline()
        values, ones = dict(self._unscaled(program, site)), np.ones(site.count)
        for leaf in program.leaves:
            if isinstance(leaf, FieldValue) and not leaf._field._formula:
                offset, scale = sizes[leaf._field]
                values[leaf] = scale * values[leaf] + (0.0 if any(leaf._orders) else offset)
        for integral, integrand in program.integrands.items():
            rule = self._rule(integral._domain)
            inner = self._nodes(integrand, site.times(rule, integral._free), sizes)[integrand.expression]
            values[integral] = inner.reshape(*inner.shape[:-1], -1, len(rule)) @ rule.measure * ones
        program.evaluator.run(values)
        program.evaluator.run_derivatives(values)
        return values

    def values(self, term: int, sizes: _Sizes) -> HostArray:
        """Return a residual, or an energy's derivative along the waves."""
        program, site = self._statement.programs[term], self._sites[term]
        nodes = self._nodes(program, site, sizes)
        if self._statement.roles[term] is not Role.ENERGY:
            return np.asarray(nodes[program.expression])
        waves = self._nodes(program, site, dict.fromkeys(sizes, (0.0, 1.0)))
        return np.asarray(
            sum(nodes[slope] * waves[leaf] for slope, leaf in zip(program.partials, program.leaves, strict=True))
        )

    def _offset(self, field: Field) -> float:
        """Return the mean of the values that terms give a field outright."""
        implied, zero = [], {field: (0.0, 0.0)}
        for term in self._statement.terms_with[field]:
            program = self._statement.programs[term]
            leaf, slope = program.leaves[0], program.partials[0]
            gives_values = isinstance(leaf, FieldValue) and leaf._field is field and not any(leaf._orders)
            if gives_values and len(program.leaves) == 1 and not slope._varies:
                nodes = self._nodes(program, self._sites[term], zero)
                slopes = nodes[slope] * np.ones(self._sites[term].count)
                implied.append(-(slopes @ nodes[program.expression]) / (slopes @ slopes))
        finite = [value for value in implied if np.isfinite(value)]
        return float(np.mean(finite)) if finite else 0.0

    def _balance(self, term: int, field: Field, sizes: _Sizes) -> float:
        """Return the scale at which a field makes up for a term's imbalance, or 0 if there is none."""
        offset = sizes[field][0]
        sizes = {one: sizes[one] for one in self._statement.fields[term] if one in sizes}
        resting = self.values(term, {**sizes, field: (offset, 0.0)})
        if not (imbalance := _rms(resting)) > 0:
            return 0.0
        changes = _rms(self.values(term, {**sizes, field: (offset, _CANDIDATES)}) - resting) * np.ones(len(_CANDIDATES))
        changes = np.where(np.isfinite(changes), changes, 0.0)
        target = min(imbalance, changes.max() / 2)  # a term may saturate
        above = int(np.argmax(changes >= target))
        if not target > 0 or above == 0:
            return 0.0
        pair = slice(above - 1, above + 1)
        return float(np.exp(np.interp(np.log(target), np.log(changes[pair] + TINY), np.log(_CANDIDATES[pair, 0]))))

    def _scale(self, field: Field, sizes: _Sizes) -> float:
        """A field must balance each term that holds it alone, but only one of those that hold others."""
        alone, coupled = [0.0], list[float]()
        for term in self._statement.terms_with[field]:
            if scale := self._balance(term, field, sizes):
                scales = alone if len(self._statement.fields[term]) == 1 else coupled
                scales.append(scale)
        return max(*alone, min(coupled, default=0.0))

    def sizes(self, known: Mapping[Field, float]) -> dict[Field, tuple[float, float]]:
        """Return the offset and the scale of each field. `known` gives offsets that are already settled."""
        statement = self._statement
        sizes = {
            field: (known[field] if field in known else self._offset(field), 0.0) for field in statement.plain_fields
        }
        if not all(np.isfinite(self.values(term, sizes)).all() for term in range(len(statement.terms))):
            sizes = {field: (offset or 1.0, 0.0) for field, (offset, _) in sizes.items()}  # log u, 1/u

        # Scales spread from field to field through the terms that couple them.
        for _ in range(min(len(sizes), _SWEEPS)):
            for field, (offset, _) in sizes.items():
                scale = self._scale(field, sizes)
                sizes[field] = offset, scale if scale > AS_GOOD_AS_ZERO * abs(offset) else 0.0

        shared = {}
        by_index = {statement.index[field]: size for field, size in sizes.items()}
        for field, (offset, _) in sizes.items():
            of_components = [by_index[index] for index in statement.components[statement.index[field]]]
            level, scale = abs(np.array(of_components)).max(axis=0).tolist()
            shared[field] = offset, scale or level or 1.0
        return shared

    def misfit_weight(self, term: int, sizes: _Sizes) -> float:
        """Return one over the mean square of the misfit before any fitting."""
        for scaled in (0.0, 1.0):
            trial = {field: (offset, scaled * scale) for field, (offset, scale) in sizes.items()}
            size = _rms(np.array([_rms(self.values(part, trial)) for part in self._statement.siblings[term]]))
            if 0 < size < np.inf:
                return float(size**-2)
        return 1.0


def _rms(values: HostArray) -> Any:
    return np.sqrt((values * values).mean(axis=-1))
