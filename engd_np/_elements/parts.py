"""A term on one batch of points, with its part of the augmented Lagrangian (Hestenes; Powell, 1969).

A condition c = 0 adds λc + βc²/2 at each of its points, where λ + βc is the reaction. A constraint c ≥ 0 does the same
wherever that reaction pushes. Taking the reaction as the next λ removes the bias of the penalty β. So that need only be
large beside the stiffness of the cell, which the energy's own Hessian gives.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._assembly.evaluator import Evaluator, Site, Values, on_backend
from .._assembly.integrals import quadrature
from .._backend import TINY, Array, HostArray, Indices
from .._deadline import check_deadline
from .batches import Batch, Curvatures, Slot
from .structure import Integrand, TermKind

_PENALTY = 2.5
"""Over the stiffness of a cell's stiffest mode. With less, the multipliers converge slowly. With more, a curved
surface locks the polynomials, and the points in contact change only a few in each of Newton's steps."""


class TermOnBatch:
    """A term on one batch."""

    def __init__(self, integrand: Integrand, batch: Batch, names: Sequence[str], widths: HostArray) -> None:
        self.integrand = integrand
        self.batch = batch
        self._evaluator = integrand.program.evaluator
        self._names = names
        self._given = self._given_for(self._evaluator)

        dimension = integrand.domain._dimension if integrand.domain else (len(names) - 1) * bool(names)
        least = np.sort(widths[batch.cells[0]], axis=1)[:, :dimension].prod(axis=1) * bool(dimension)
        self.measures = batch.backend.asarray(np.maximum(batch.host_weights.sum(axis=1), least)[:, None])
        """That of each group, or of its cell's smallest face if that is more. A sliver is then held no harder."""
        self.multiplier: Any = 0.0
        self.penalty: Any = 0.0

    def _given_for(self, evaluator: Evaluator) -> Values:
        entries = self.batch.entries
        points = {name: at.ravel() for name, at in zip(self._names, self.batch.points, strict=True)}
        given = evaluator.given(Site(points, entries.ravel(), entries.size), quadrature(1.0))
        flat = {node: np.ravel(given[node]) for node in evaluator.inputs}
        shaped = {
            node: values.reshape(entries.shape) if len(values) > 1 else values[0] for node, values in flat.items()
        }
        return on_backend(shaped, self.batch.backend)

    def _leaves(self, series: Array) -> Values:
        check_deadline()
        return dict(zip(self.integrand.program.leaves, self.batch.values(series, self.integrand.slots), strict=True))

    def kinked_cells(self, series: Array) -> Indices:
        """Return those in which it switches from one formula to another, or in which a contact ends."""
        switches, backend = self.integrand.switches, self.batch.backend
        states = [1.0 * (self.reaction(self.at(series)) < 0)] if self.integrand.kind is TermKind.INEQUALITY else []
        if switches.expressions:
            values = self._given_for(switches) | self._leaves(series)
            switches.run(values, backend)
            states += [values[switch] for switch in switches.expressions]
        changes = [np.ptp(backend.to_host(state), axis=1) > 0 for state in states if getattr(state, "ndim", 0)]
        return np.asarray(self.batch.cells[0, np.flatnonzero(np.any(changes, axis=0))])

    def at(self, series: Array) -> Values:
        """Return the values of its expression and of the derivatives."""
        values = self._given | self._leaves(series)
        self._evaluator.run(values, self.batch.backend)
        self._evaluator.run_derivatives(values, self.batch.backend)
        return values

    def slopes(self, values: Values) -> list[Any]:
        return [values[first] for first in self.integrand.program.partials]

    def reaction(self, values: Values) -> Array:
        found = self.multiplier + self.penalty * values[self.integrand.program.expression]
        return self.batch.backend.xp.minimum(found, 0.0) if self.integrand.kind is TermKind.INEQUALITY else found

    def add_loads(self, total: Array, values: Values) -> tuple[Array, Array]:
        """Add its gradient. Return its integral, and that of its size."""
        density, slopes = values[self.integrand.program.expression], self.slopes(values)
        if self.integrand.kind is not TermKind.ENERGY:
            reaction = self.reaction(values)
            if self.integrand.kind is TermKind.INEQUALITY:
                density = self.batch.backend.xp.minimum(density, -self.multiplier / (self.penalty + TINY))
            density, slopes = density * (self.multiplier + reaction) / 2, [reaction * slope for slope in slopes]
        self.batch.add_loads(total, self.integrand.slots, slopes)
        weighted = density * self.batch.weights
        return weighted.sum(), abs(weighted).sum()

    def curvatures(self, values: Values) -> Curvatures:
        """Where one is not finite, as that of |∇u|³ at a peak, it is left out."""
        xp, integrand = self.batch.backend.xp, self.integrand
        found: dict[tuple[Slot, Slot], Any] = defaultdict(float)
        reaction = 1.0 if integrand.kind is TermKind.ENERGY else self.reaction(values)
        for row, column, second in integrand.curvatures:
            found[row, column] = reaction * values[second]
        if integrand.kind is not TermKind.ENERGY:
            stiffness = self.penalty * (reaction < 0) if integrand.kind is TermKind.INEQUALITY else self.penalty
            slopes = list(zip(integrand.slots, self.slopes(values), strict=True))
            for row, one in slopes:
                for column, other in slopes:
                    found[row, column] = found[row, column] + stiffness * one * other
        return {
            pair: xp.where(xp.isfinite(value), value, 0.0) if np.ndim(value) else value for pair, value in found.items()
        }

    def integrals(self, series: Array, gentle: HostArray) -> list[float]:
        """Return those of its density or its squared violation, of the squared size of its parts, and of 1.

        `gentle` has the size of each unknown's value and slopes, if it varies gently.
        """
        values, kind = self.at(series), self.integrand.kind
        found = values[self.integrand.program.expression]
        if kind is not TermKind.ENERGY:
            found = (self.batch.backend.xp.minimum(found, 0.0) if kind is TermKind.INEQUALITY else found) ** 2
        pairs = zip(self.integrand.slots, self.slopes(values), strict=True)
        parts = sum(abs(slope) * float(gentle[slot.unknown, slot.derivative]) for slot, slope in pairs)
        return [float((density * self.batch.weights).sum()) for density in (found, parts**2, 1.0)]

    def balance(self, values: Values, fluxes: Array) -> None:
        """Take as its multiplier the reaction that balances the flux through its surface."""
        batch, normals, work, squares = self.batch, self.batch.normals, 0.0, TINY
        assert normals is not None
        for slot, slope in zip(self.integrand.slots, self.slopes(values), strict=True):
            if not slot.side:
                along_axes = batch.values(fluxes, [slot._replace(derivative=1 + axis) for axis in range(len(normals))])
                work += slope * sum(flux * normal for flux, normal in zip(along_axes, normals, strict=True))
                squares += slope**2
        self.multiplier = -work / squares

    def set_penalty(self, values: Values, compliances: Array) -> None:
        """A condition gives way as springs in series do, one for each of its leaves."""
        batch, compliance = self.batch, self.batch.backend.xp.zeros(self.measures.shape)
        for slot, slope in zip(self.integrand.slots, self.slopes(values), strict=True):
            of_cells = compliances[batch.cells[slot.side], slot.unknown][:, None]
            compliance += batch.means(slope**2) * batch.stretch(slot) ** 2 * of_cells
        self.penalty = batch.backend.xp.where(compliance > 0, _PENALTY / (compliance * self.measures), 0.0)
