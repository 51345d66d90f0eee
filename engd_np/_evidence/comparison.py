"""The unknowns at scattered points, where two solutions are compared."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from math import hypot

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.points import rule_at, stacked
from .._assembly.program import Context, Program
from .._assembly.sampling import Bundle, evaluate
from .._assembly.scaling import Probe
from .._assembly.start import FieldFunction
from .._assembly.statement import Statement
from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, EPS, HOST, Backend, HostArray
from .._geometry import Mesh, Rule, join
from .._io.record import Estimate
from .._language import Domain, Field, Parameter, Unknown
from .._models import Approximation, Model, Part
from .verdict import Evidence, Finding

POINTS_PER_COORDINATE = 500
"""They give an L² norm to some percent."""
_POINTS_IN_CELL = 4
_MOST_POINTS_IN_CELLS = 50_000
_LEAST_CELL = 1e-2
"""A cell under this share of the domain along every axis is there for a singularity."""
_RUNAWAY = 1e6
"""A field that is still growing at so many times its unit has no minimum to reach."""


def _scattered(domain: Domain, mesh: Mesh | None, is_in_windows: bool) -> Rule:
    """Return even points, and some more in each cell, so that an error in a thin layer or a short window has its share.

    They pass over singular corners and sudden starts, where a pressure may have no L² norm.
    """
    rng, names = np.random.default_rng(0), domain._names
    rule = domain._rule(POINTS_PER_COORDINATE * len(names), rng, "random")
    if domain._unbounded:
        return rule
    if mesh is None or len(mesh) == 1 or (is_in_windows and len(names) > 1):
        return Rule(rule.points, rule.measure, rule.measure / rule.measure.sum())

    is_counted = (mesh.shares.max(axis=1) >= _LEAST_CELL) | (len(names) == 1)
    repeats = min(_POINTS_IN_CELL, _MOST_POINTS_IN_CELLS // len(mesh))
    boxes = np.repeat(mesh.boxes[is_counted], repeats, axis=0)
    more = dict(zip(names, rng.uniform(boxes[..., 0], boxes[..., 1]).T, strict=True))
    is_inside = domain._inside(more)
    points = join([rule.points, {name: at[is_inside] for name, at in more.items()}])

    densities = len(rule) / rule.measure.sum() + repeats * is_counted / mesh.widths.prod(axis=1)
    measure = 1 / densities[mesh.locate(stacked(points, names))]
    return Rule(points, measure, measure / measure.sum())


def size_of(variation: float, level: float, unit: float) -> float:
    """Return an unknown's variation. That of a level one is only noise, so its level or its unit stands in."""
    is_level = variation <= max(AMPLIFIED_ROUNDING * unit, AS_GOOD_AS_ZERO * level)
    return max(unit, level) if is_level else variation


def as_reference(solution: Approximation, better: Mapping[int, Part]) -> Approximation:
    """Return a reference of these parts. Nothing better is known of the other unknowns, so their errors are NaN."""
    return solution.at(np.full_like(solution.theta, np.nan)).with_parts(better)


class Comparison:
    """Its points suit a solution of these `models`."""

    def __init__(self, statement: Statement, probe: Probe, backend: Backend, models: Sequence[Model]) -> None:
        self.statement = statement
        self.probe = probe
        self.backend = backend
        self._models = models
        self._values: dict[int, tuple[HostArray, list[HostArray]]] = {}

    @cached_property
    def rules(self) -> list[Rule]:
        """One for each unknown, with weights that average."""
        scattered = cache(_scattered)
        rules = []
        for unknown, model in zip(self.statement.unknowns, self._models, strict=True):
            if isinstance(unknown, Parameter):
                rules.append(Rule.uniform({}))
            elif model.meshed:
                rules.append(scattered(unknown.domain, model.meshed.mesh, model.meshed.time_axis is not None))
            else:
                rules.append(scattered(unknown.domain, None, False))
        return rules

    def context(self, at: Approximation) -> Context:
        """Only a user's own function can be tied to the device."""
        backend = self.backend if at.layout.has_users_functions else HOST
        return context_of(self.statement.index, at.models, backend, 1.0)

    def sampled(self, program: Program, rule: Rule, at: Approximation) -> HostArray:
        return evaluate(program, rule, at.theta, self.context(at))

    def function(self, field: Field, at: Approximation) -> FieldFunction:
        """Return a field of a solution as a function of points."""
        return lambda places: self.sampled(Program(field, 0), rule_at(places, field._names), at)

    def values(self, at: Approximation) -> list[HostArray]:
        """Return those of each unknown on its rule."""
        if id(at.theta) not in self._values:
            pairs, context = list(zip(self.statement.unknowns, self.rules, strict=True)), self.context(at)
            values: dict[Unknown, HostArray] = {}
            for rule in {id(rule): rule for rule in self.rules}.values():  # fields on one mesh share its polynomials
                together = [unknown for unknown, its_rule in pairs if its_rule is rule]
                of_nodes = Bundle(together).values(rule, at.theta, context)
                values |= {unknown: of_nodes[unknown] for unknown in together}
            found = [values[unknown] for unknown, _ in pairs]
            self._values[id(at.theta)] = at.theta, found  # θ is held, so that its id is not used again
        return self._values[id(at.theta)][1]

    def norm(self, index: int, values: HostArray) -> float:
        largest = float(abs(values).max())
        return largest and largest * float(np.sqrt(self.rules[index].mean @ (values / largest) ** 2))

    def variation(self, index: int, values: HostArray) -> float:
        """Return the norm of a field about its mean, or the size of a parameter."""
        mean = self.rules[index].mean @ values if len(values) > 1 else 0.0
        return self.norm(index, values - mean)

    @cached_property
    def expected(self) -> dict[Field, tuple[float, float]]:
        """The offset and the scale that the terms suggest."""
        return self.probe.sizes({})

    def unit(self, unknown: Unknown) -> float:
        """Return the size that the terms would lead one to expect of it."""
        if isinstance(unknown, Field):
            return self.expected.get(unknown, (0.0, 1.0))[1]
        return abs(getattr(unknown._whole, "start", unknown.start)) or 1.0

    def _pooled(self, measure: Callable[[int, HostArray], float], values: Sequence[HostArray]) -> list[float]:
        """A component has the norm of its whole tensor or complex number."""
        norms = [measure(*pair) for pair in enumerate(values)]
        return [hypot(*(norms[index] for index in indices)) for indices in self.statement.components]

    def sizes(self, at: Approximation) -> list[float]:
        """Return those by which each unknown's error is judged."""
        variations = self._pooled(self.variation, self.values(at))
        levels = self._pooled(self.norm, self.values(at))
        return list(map(size_of, variations, levels, map(self.unit, self.statement.unknowns)))

    def is_zero(self, at: Approximation) -> bool:
        """Return whether it has fields, and they all vanish."""
        fields = [(index, one) for index, one in enumerate(self.statement.unknowns) if isinstance(one, Field)]
        return bool(fields) and all(
            self.norm(index, self.values(at)[index]) <= AMPLIFIED_ROUNDING * self.unit(one) for index, one in fields
        )

    def has_run_away(self, at: Approximation) -> bool:
        pairs = zip(self.statement.unknowns, self.values(at), strict=True)
        return any(not abs(values).max() < _RUNAWAY * self.unit(one) for one, values in pairs)

    def distances(self, one: Approximation, other: Approximation) -> list[float]:
        pairs = zip(self.values(one), self.values(other), strict=True)
        return self._pooled(self.norm, [ours - theirs for ours, theirs in pairs])

    def evidence(self, solution: Approximation, reference: Approximation, ignored: Collection[int] = ()) -> Evidence:
        """Judge a solution by a better one. The errors of `ignored` unknowns mean nothing."""
        values, sizes = self.values(reference), self.sizes(reference)
        distances = self.distances(solution, reference)
        judged: Sequence[int] = [index for index in range(len(sizes)) if index not in ignored] or range(len(sizes))
        errors = np.divide(distances, sizes)[judged]
        worst = judged[int(np.argmax(errors))]

        norms = np.maximum(self._pooled(self.norm, values), sizes)
        relative = float(np.max((distances / norms)[judged]))
        estimate = Estimate(reference, float(np.hypot(relative, EPS)))
        if not np.isfinite(relative):
            return Evidence(Finding.UNRESOLVED, estimate=lambda: estimate._replace(relative=np.nan))
        point = np.argmax(abs(self.values(solution)[worst] - values[worst]))
        place = {name: float(at[point]) for name, at in self.rules[worst].points.items()}
        return Evidence(Finding.ESTIMATED, max(float(errors.max()), EPS), lambda: estimate, worst=worst, place=place)
