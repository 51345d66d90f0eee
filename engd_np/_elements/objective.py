"""An energy on one space, with its conditions and constraints."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._assembly.body import Pieces
from .._backend import TINY, Backend, HostArray
from .._work import work_of
from .batches import Curvatures, stretches_of
from .parts import TermOnBatch
from .quadrature import Quadrature
from .space import Space, Topology
from .structure import Structure, TermKind
from .tangents import Gram, TangentSpace
from .totals import Totals
from .volume import Volume


class EnergyPoint(NamedTuple):
    theta: HostArray
    energy: float
    size: float
    """That of the energy's parts, by which its rounding errors go."""
    gradient: HostArray

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.energy) and np.isfinite(self.gradient).all())


class EnergyObjective:
    """It holds the multipliers and the penalties, and counts its work. The `units` are the unknowns' expected sizes."""

    def __init__(
        self, structure: Structure, pieces: Pieces, skeleton: Topology, units: HostArray, backend: Backend
    ) -> None:
        self.structure = structure
        self.pieces = pieces
        self.mesh = pieces.mesh
        self.backend = backend
        rules = Quadrature(structure, pieces, backend)
        self.parts = [
            TermOnBatch(integrand, batch, rules.names(integrand), self.mesh.widths)
            for integrand in structure.integrands
            for batch in rules.batches(integrand)
        ]
        self.energies = [part for part in self.parts if part.integrand.kind is TermKind.ENERGY]
        self._conditions = [part for part in self.parts if part.integrand.kind is not TermKind.ENERGY]
        self._inequalities = [part for part in self.parts if part.integrand.kind is TermKind.INEQUALITY]
        self._batches = list(dict.fromkeys([*rules.volume, *(part.batch for part in self.parts)]))
        self.tangents = TangentSpace(Space(skeleton, pieces.mesh), structure.are_fields, self._batches, backend)
        self.totals = Totals(structure, rules, self.tangents)
        self.volume = Volume(structure, self.tangents, rules.volume, units)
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
        calls = [len(part.integrand.program.evaluator.calls) + len(part.integrand.slots) for part in self.parts]
        entries = sum(count * part.batch.entries.size for count, part in zip(calls, self.parts, strict=True))
        tables = sum(part.batch.floats for part in self.parts)
        return work_of(blocks=len(self.parts) / 2, entries=entries / 5 + tables / 10)

    def at(self, theta: HostArray) -> EnergyPoint:
        self.work += self._pass_work
        series, loads = self.tangents.series(theta), self.tangents.no_loads()
        energies, sizes = zip(*(part.add_loads(loads, part.at(series)) for part in self.parts), strict=True)
        of_totals, gradient = self.totals.at(theta)
        gradient += self.tangents.pulled_back(loads)
        return EnergyPoint(theta, float(sum(energies)) + of_totals, float(sum(sizes)) + abs(of_totals), gradient)

    def gross_loads(self, theta: HostArray) -> HostArray:
        """Return the gradient as it would be if no two terms cancelled."""
        series, found = self.tangents.series(theta), np.zeros(len(theta))
        for part in self.parts:
            loads = self.tangents.no_loads()
            part.add_loads(loads, part.at(series))
            found += abs(self.tangents.pulled_back(loads))
        return found

    def pressures(self) -> HostArray:
        """Return the mean multiplier of each inequality, as cells × terms."""
        found = np.zeros((len(self.mesh), len(self.structure.statement.terms)))
        for part in self._inequalities:
            means = self.backend.to_host(part.batch.means(part.multiplier))
            found[part.batch.cells[0], part.integrand.term] = means[:, 0]
        return found

    def take_pressures(self, pressures: HostArray) -> None:
        for part in self._inequalities:
            part.multiplier = self.backend.asarray(pressures[part.batch.cells[0], part.integrand.term, None])

    def guess_multipliers(self, theta: HostArray) -> None:
        """From zero, their first changes would stir up modes of cut cells that no later step can settle."""
        equalities = [part for part in self._conditions if part.integrand.kind is not TermKind.INEQUALITY]
        if not (on_surfaces := [part for part in equalities if part.batch.normals is not None]):
            return
        series, fluxes = self.tangents.series(theta), self.tangents.no_loads()
        for part in self.energies:
            part.add_loads(fluxes, part.at(series))
        for batch in self.volume.batches:
            fluxes[batch.cells[0]] = batch.fitted(fluxes[batch.cells[0]])
        for part in on_surfaces:
            part.balance(part.at(series), fluxes)

    def update_multipliers(self, theta: HostArray) -> None:
        series = self.tangents.series(theta)
        for part in self._conditions:
            part.multiplier = part.reaction(part.at(series))
        self.totals.multipliers = self.totals.reactions(theta)

    def _add_moduli(self, part: TermOnBatch, curvatures: Curvatures) -> None:
        for (row, column), value in curvatures.items() if self.structure.fills(part.integrand) else ():
            if row == column:
                means = self.backend.to_host(part.batch.means(abs(value)))[:, 0]
                self.moduli[part.batch.cells[0], row.unknown, row.derivative] += means

    def are_kinked(self, theta: HostArray) -> np.ndarray:
        series = self.tangents.series(theta)
        return np.isin(np.arange(len(self.mesh)), np.concatenate([part.kinked_cells(series) for part in self.parts]))

    def strained_share(self, theta: HostArray) -> float:
        """Return how much of the fields' squared slopes the energy resists. A slender body mostly turns freely."""
        series, resisted, whole = self.tangents.series(theta), 0.0, 0.0
        for part in self.energies:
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
        for part in self.energies:
            self._add_moduli(part, part.curvatures(part.at(series)))
        return bool(self.moduli[:, self.structure.fields, 1:].any(axis=(0, 2)).all())

    def _stiffness(self) -> HostArray:
        """Return that of each cell against each unknown's stiffest mode, which grows with the degree's fourth power.

        A parameter counts as rigid.
        """
        mesh = self.mesh
        per_volume = (self.moduli * stretches_of(mesh)[:, None] ** 2).sum(axis=2) * (mesh.degree / 2) ** 4
        return np.where(self.structure.are_fields, per_volume * mesh.widths.prod(axis=1, keepdims=True), np.inf)

    def _add_to(self, gram: Gram, part: TermOnBatch, curvatures: Curvatures, shift: float) -> None:
        own = {pair: value for pair, value in curvatures.items() if shift and pair[0] == pair[1]}
        raised = {pair: value + shift * part.batch.means(abs(value)) for pair, value in own.items()}
        gram.add(part.batch, {**curvatures, **raised})

        size, points = self.tangents.space.basis.size, part.batch.entries.size
        if part.integrand.is_polynomial:
            points = min(points, size * len(part.batch.entries))
        self.work += work_of(entries=len(curvatures) * size * points / 10, flops=len(curvatures) * size**2 * points)

    def hessian(self, theta: HostArray, shift: float) -> Gram:
        """Return it with the second derivative in each leaf raised by this share. It also sets the penalties anew."""
        series, gram = self.tangents.series(theta), Gram(self.tangents)
        self.work += self._pass_work
        self.moduli[:] = 0.0
        for part in self.energies:
            curvatures = part.curvatures(part.at(series))
            self._add_moduli(part, curvatures)
            self._add_to(gram, part, curvatures, shift)

        stiffness = self._stiffness()
        self.totals.set_penalties(np.median(stiffness, axis=0))
        compliances = self.backend.asarray(1 / (stiffness + TINY**0.5))
        for part in self._conditions:
            values = part.at(series)
            part.set_penalty(values, compliances)
            self._add_to(gram, part, part.curvatures(values), shift)
        return gram

    def measures(self, theta: HostArray) -> tuple[HostArray, HostArray]:
        """Return for each term its energy or its rms violation, and that violation over the size of its parts."""
        statement, series, sizes = self.structure.statement, self.tangents.series(theta), self.volume.sizes(theta)
        gentle = sizes[:, None] / [1.0, *np.ptp(self.mesh.bounds, axis=1)]
        sums = np.zeros((len(statement.terms), 3))
        for part in self.parts:
            if part.integrand.term is not None:
                sums[part.integrand.term] += part.integrals(series, gentle)
        terms = [total.term for total in self.structure.totals]
        of_totals = self.totals.violations(theta), self.totals.reaches @ sizes, np.ones(len(terms))
        sums[terms] = np.transpose(of_totals) ** 2

        integrals, parts, extents = sums.T
        is_energy = np.isin(np.arange(len(sums)), statement.energies)
        squares = np.where(is_energy, 0.0, integrals)
        return np.where(is_energy, integrals, np.sqrt(squares / (extents + TINY))), np.sqrt(squares / (parts + TINY))
