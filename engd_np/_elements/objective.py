"""An energy on one space, with its conditions and constraints."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._assembly.body import Pieces
from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, TINY, Array, Backend, HostArray
from .._language import Field
from .._work import work_of
from .batches import Curvatures, Slot, stretches_of
from .parts import Part
from .quadrature import Quadrature
from .space import Skeleton, Space
from .structure import Kind, Structure
from .tangents import Gram, TangentSpace
from .totals import Totals


class Point(NamedTuple):
    theta: HostArray
    energy: float
    size: float
    """That of the energy's parts, by which its rounding errors go."""
    gradient: HostArray

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.energy) and np.isfinite(self.gradient).all())


class Objective:
    """It holds the multipliers and the penalties, and counts its work. The `units` are the unknowns' expected sizes."""

    def __init__(
        self, structure: Structure, pieces: Pieces, skeleton: Skeleton, units: HostArray, backend: Backend
    ) -> None:
        self.structure = structure
        self.pieces = pieces
        self.mesh = pieces.mesh
        self.units = units
        self.backend = backend
        rules = Quadrature(structure, pieces, backend)
        self.volume = rules.volume
        self._parts = [
            Part(integrand, batch, rules.names(integrand), self.mesh.widths)
            for integrand in structure.integrands
            for batch in rules.batches(integrand)
        ]
        self._energies = [part for part in self._parts if part.integrand.kind is Kind.ENERGY]
        self._conditions = [part for part in self._parts if part.integrand.kind is not Kind.ENERGY]
        self._inequalities = [part for part in self._parts if part.integrand.kind is Kind.INEQUALITY]
        self._batches = list(dict.fromkeys([*self.volume, *(part.batch for part in self._parts)]))
        are_fields = [isinstance(unknown, Field) for unknown in structure.statement.unknowns]
        self.tangents = TangentSpace(Space(skeleton, pieces.mesh), are_fields, self._batches, backend)
        self.totals = Totals(structure, rules, self.tangents)
        self._values = [Slot(0, unknown, 0) for unknown in range(len(units))]
        self.moduli = np.zeros((len(self.mesh), len(units), 1 + self.mesh.dimension))
        """The mean second derivative of the energy's density in each unknown's value and slopes, in each cell."""
        self.work = work_of(blocks=len(self.mesh)) + rules.work

    @property
    def has_conditions(self) -> bool:
        return bool(self._conditions or self.structure.totals)

    @property
    def floats(self) -> float:
        return self.tangents.floats + sum(batch.floats for batch in self._batches)

    @cached_property
    def _pass_work(self) -> float:
        """That of one evaluation of all terms."""
        calls = [len(part.integrand.program.evaluator.calls) + len(part.integrand.slots) for part in self._parts]
        entries = sum(count * part.batch.entries.size for count, part in zip(calls, self._parts, strict=True))
        tables = sum(part.batch.floats for part in self._parts)
        return work_of(blocks=len(self._parts) / 2, entries=entries / 5 + tables / 10)

    def at(self, theta: HostArray) -> Point:
        self.work += self._pass_work
        series, loads = self.tangents.series(theta), self.tangents.no_loads()
        energies, sizes = zip(*(part.add_loads(loads, part.at(series)) for part in self._parts), strict=True)
        of_totals, gradient = self.totals.at(theta)
        gradient += self.tangents.pulled_back(loads)
        return Point(theta, float(sum(energies)) + of_totals, float(sum(sizes)) + abs(of_totals), gradient)

    def gross_loads(self, theta: HostArray) -> HostArray:
        """Return the gradient as it would be if no two terms cancelled."""
        series, found = self.tangents.series(theta), np.zeros(len(theta))
        for part in self._parts:
            loads = self.tangents.no_loads()
            part.add_loads(loads, part.at(series))
            found += abs(self.tangents.pulled_back(loads))
        return found

    def pressures(self) -> HostArray:
        """Return the mean multiplier of each inequality, as cells × terms."""
        found = np.zeros((len(self.mesh), len(self.structure.statement.terms)))
        for part in self._inequalities:
            found[part.batch.cells[0], part.integrand.term] = self.backend.to_host(part.batch.means(part.multiplier))[
                :, 0
            ]
        return found

    def take_pressures(self, pressures: HostArray) -> None:
        for part in self._inequalities:
            part.multiplier = self.backend.asarray(pressures[part.batch.cells[0], part.integrand.term, None])

    def guess_multipliers(self, theta: HostArray) -> None:
        """From zero, their first changes would stir up modes of cut cells that no later step can settle."""
        on_surfaces = [part for part in self._conditions if part.batch.normals is not None]
        series, fluxes = self.tangents.series(theta), self.tangents.no_loads()
        for part in self._energies if on_surfaces else ():
            part.add_loads(fluxes, part.at(series))
        for batch in self.volume if on_surfaces else ():
            fluxes[batch.cells[0]] = batch.fitted(fluxes[batch.cells[0]])
        for part in on_surfaces:
            if part.integrand.kind is not Kind.INEQUALITY:
                part.balance(part.at(series), fluxes)

    def update_multipliers(self, theta: HostArray) -> None:
        series = self.tangents.series(theta)
        for part in self._conditions:
            part.multiplier = part.reaction(part.at(series))
        self.totals.multipliers = self.totals.reactions(theta)

    def _add_moduli(self, part: Part, curvatures: Curvatures) -> None:
        for (row, column), value in curvatures.items() if self.structure.fills(part.integrand) else ():
            if row == column:
                means = self.backend.to_host(part.batch.means(abs(value)))[:, 0]
                self.moduli[part.batch.cells[0], row.unknown, row.derivative] += means

    def are_kinked(self, theta: HostArray) -> np.ndarray:
        series = self.tangents.series(theta)
        return np.isin(np.arange(len(self.mesh)), np.concatenate([part.kinked_cells(series) for part in self._parts]))

    def strained_share(self, theta: HostArray) -> float:
        """Return how much of the fields' squared slopes the energy resists. A slender body mostly turns freely."""
        series, resisted, whole = self.tangents.series(theta), 0.0, 0.0
        for part in self._energies:
            values = part.at(series)
            leaves = dict(zip(part.integrand.slots, map(values.get, part.integrand.program.leaves), strict=True))
            for (row, column), value in part.curvatures(values).items():
                if row.derivative and column.derivative:
                    product = float((value * leaves[row] * leaves[column] * part.batch.weights).sum())
                    resisted, whole = resisted + product, whole + abs(product) * (row == column)
        return min(abs(resisted) / whole, 1.0) if resisted and whole else 1.0

    def is_stiff_at(self, theta: HostArray) -> bool:
        """Return whether the energy resists a change of each field's slopes."""
        series, self.moduli[:] = self.tangents.series(theta), 0.0
        for part in self._energies:
            self._add_moduli(part, part.curvatures(part.at(series)))
        return bool(self.moduli[:, self.structure.fields, 1:].any(axis=(0, 2)).all())

    def hessian(self, theta: HostArray, shift: float) -> Gram:
        """Return it with the second derivative in each leaf raised by this share. It also sets the penalties anew."""
        series, gram = self.tangents.series(theta), Gram(self.tangents)

        def add(part: Part, curvatures: Curvatures) -> None:
            own = {pair: value for pair, value in curvatures.items() if shift and pair[0] == pair[1]}
            raised = {pair: value + shift * part.batch.means(abs(value)) for pair, value in own.items()}
            gram.add(part.batch, {**curvatures, **raised})
            size, points = self.tangents.space.basis.size, part.batch.entries.size
            points = min(points, size * len(part.batch.entries)) if part.integrand.is_polynomial else points
            self.work += work_of(entries=len(curvatures) * size * points / 10, flops=len(curvatures) * size**2 * points)

        self.moduli[:] = 0.0
        for part in self._energies:
            curvatures = part.curvatures(part.at(series))
            self._add_moduli(part, curvatures)
            add(part, curvatures)
        stiffness = (self.moduli * stretches_of(self.mesh)[:, None] ** 2).sum(axis=2) * self.mesh.widths.prod(axis=1)[
            :, None
        ]
        stiffness *= (self.mesh.degree / 2) ** 4
        stiffness[:, [index not in self.structure.fields for index in range(len(self.units))]] = np.inf
        self.totals.set_penalties(np.median(stiffness, axis=0))
        compliances = self.backend.asarray(1 / (stiffness + TINY**0.5))
        for part in self._conditions:
            values = part.at(series)
            part.set_penalty(values, compliances)
            add(part, part.curvatures(values))
        self.work += self._pass_work
        return gram

    def mass(self) -> Gram:
        """Return the Gram matrix in L²."""
        gram = Gram(self.tangents)
        for batch in self.volume:
            gram.add(batch, {(slot, slot): 1.0 for slot in self._values})
        return gram

    def values(self, theta: HostArray) -> list[list[Array]]:
        """Return those of each unknown, on each batch of the volume."""
        series = self.tangents.series(theta)
        return [batch.values(series, self._values) for batch in self.volume]

    def loads_of(self, values: Sequence[Sequence[Any]]) -> HostArray:
        """Return the inner products in L² of such values with the tangents."""
        loads = self.tangents.no_loads()
        for batch, of_batch in zip(self.volume, values, strict=True):
            batch.add_loads(loads, self._values, of_batch)
        return self.tangents.pulled_back(loads)

    @cached_property
    def affine_loads(self) -> HostArray:
        """Those of a level and a slope along each axis for each field, and of each parameter, one to a row."""
        shape = len(self.units), 1 + self.mesh.dimension
        thetas = (self.tangents.affine(unit.reshape(shape)) for unit in np.eye(shape[0] * shape[1]))
        return np.array([self.loads_of(self.values(theta)) for theta in thetas if theta.any()])

    def _means(self, values: Sequence[Array]) -> HostArray:
        pairs = zip(self.volume, values, strict=True)
        sums = self.backend.xp.stack([(stack * batch.weights).sum(axis=2).sum(axis=1) for batch, stack in pairs])
        return np.asarray(
            self.backend.to_host(sums).sum(axis=0) / sum(batch.host_weights.sum() for batch in self.volume)
        )

    def spreads(self, theta: HostArray) -> tuple[HostArray, HostArray]:
        """Return each unknown's mean and standard deviation."""
        stacks = list(map(self.backend.xp.stack, self.values(theta)))
        means = self._means(stacks)
        levels = self.backend.asarray(means[:, None, None])
        return means, np.sqrt(self._means([(stack - levels) ** 2 for stack in stacks]))

    def _pooled(self, norms: HostArray) -> HostArray:
        """A component has the norm of its whole tensor."""
        return np.array([np.hypot.reduce(norms[indices]) for indices in self.structure.statement.components])

    def norms(self, theta: HostArray) -> HostArray:
        return self._pooled(np.hypot(*self.spreads(theta)))

    def sizes(self, theta: HostArray) -> HostArray:
        """Return each field's variation, and each parameter's size. For a level field, its unit stands in."""
        means, deviations = self.spreads(theta)
        levels, variations = self._pooled(np.hypot(means, deviations)), self._pooled(deviations)
        is_parameter = ~np.isin(np.arange(len(means)), self.structure.fields)
        variations = np.where(is_parameter, levels, variations)
        is_level = variations <= np.maximum(AMPLIFIED_ROUNDING * self.units, AS_GOOD_AS_ZERO * levels)
        return np.where(is_level, np.maximum(self.units, levels), variations)

    def measures(self, theta: HostArray) -> tuple[HostArray, HostArray]:
        """Return for each term its energy or its rms violation, and that violation over the size of its parts."""
        series, sizes = self.tangents.series(theta), self.sizes(theta)
        lengths = [1.0, *np.ptp(self.mesh.bounds, axis=1)]
        sums = np.zeros((len(self.structure.statement.terms), 3))
        for part in self._parts:
            if (term := part.integrand.term) is None:
                continue
            values, kind = part.at(series), part.integrand.kind
            found = values[part.integrand.program.expression]
            if kind is not Kind.ENERGY:
                found = (self.backend.xp.minimum(found, 0.0) if kind is Kind.INEQUALITY else found) ** 2
            pairs = zip(part.integrand.slots, part.slopes(values), strict=True)
            parts = sum(abs(slope) * float(sizes[slot.unknown] / lengths[slot.derivative]) for slot, slope in pairs)
            sums[term] += [float((density * part.batch.weights).sum()) for density in (found, parts**2, 1.0)]
        for total, violation, parts in zip(
            self.structure.totals, self.totals.violations(theta), self.totals.reaches @ sizes, strict=True
        ):
            sums[total.term] = violation**2, parts**2, 1.0
        totals, parts, extents = sums.T
        is_energy = np.isin(np.arange(len(sums)), self.structure.statement.energies)
        violations = np.where(is_energy, 0.0, totals)
        return np.where(is_energy, totals, np.sqrt(violations / (extents + TINY))), np.sqrt(violations / (parts + TINY))
