"""The last touch to a solution, after which its flux through each wall balances the forces on that wall.

The flux σ is the derivative of the energy's density in the gradient, and on a wall σ·n + f = 0. A minimum on cells
meets that only roughly, though its forces f have about twice the digits of its gradient (Babuška and Miller, 1984). So
each cell at a wall gets the polynomial of the least norm that vanishes on its facets, and makes up their missing flux.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky

from .._assembly.materials import holds
from .._backend import TINY, Array, Backend, HostArray, Indices
from .._deadline import check_deadline
from .batches import Batch, Located, batches_of, table_in
from .forces import Forces
from .parts import TermOnBatch
from .quadrature import node_counts
from .rounds import Round
from .space import Polynomials, Space, Topology
from .structure import Structure, TermKind

_ON_FACETS = 1e4
"""The weight in that norm of the values on a facet. They are then smaller than those within by its square."""
_IN_VOID = 1e-3
"""That of the values in the whole box. It keeps the polynomial tame in the void of a cut cell."""


class _Facets(NamedTuple):
    """Some on one wall, as the groups of a batch."""

    rows: Indices
    """Those that they have in the forces."""
    batch: Batch
    normals: Array
    energies: list[tuple[TermOnBatch, Array]]
    """Each energy in a solid, with a mark on the points that its solid holds."""


class _Response(NamedTuple):
    """What one cell does about a missing flux. Its functions are Legendre series, over the unknowns' sizes."""

    cell: int
    equations: tuple[Indices, Indices]
    """The facet and the unknown of each flux that it balances."""
    layers: HostArray
    """For each of those, the functions that add 1 to it and nothing to the others."""
    norms: HostArray
    """Their inner products in L²."""
    limit: float
    """The squared norm of the difference between the degrees. A larger change would mend no error of the cell's."""


def _layers(slopes: HostArray, mass: HostArray, on_facets: list[HostArray]) -> HostArray:
    """Return the functions of the least norm for each flux, whose `slopes` are fluxes × unknowns × modes."""
    within = cholesky(mass + _IN_VOID**2 * np.eye(len(mass)))
    upper = np.linalg.qr(np.vstack([_ON_FACETS * table for table in on_facets] + [within]), mode="r")
    steepest = cho_solve((upper, False), slopes.reshape(-1, len(mass)).T).T.reshape(slopes.shape)
    fluxes = np.einsum("eum,fum->ef", steepest, slopes)
    scales = 1 / np.sqrt(fluxes.diagonal() + TINY)
    inverse = scales[:, None] * np.linalg.pinv(scales[:, None] * fluxes * scales, hermitian=True) * scales
    return np.asarray(np.tensordot(inverse, steepest, 1))


class Balance:
    """That of the solution of one round."""

    def __init__(self, structure: Structure, found: Round, backend: Backend) -> None:
        self._structure = structure
        self._found = found
        self._backend = backend
        self._mesh = mesh = found.solution.mesh
        self._basis = found.solution.basis
        self._cells, walls = np.divmod(found.forces.facets, len(structure.body.skin.quadrics))
        linear = replace(mesh.raised(1 - mesh.degree), materials=np.zeros_like(mesh.materials))
        self._hats = Space(Topology(linear), linear)
        """They are continuous from one material to the next."""
        self._facets = [facets for wall in np.unique(walls).tolist() for facets in self._on_wall(wall, walls == wall)]
        self._responses = list(self._responses_of_cells())

    def _on_wall(self, wall: int, are_on_it: np.ndarray) -> Iterator[_Facets]:
        structure, mesh, backend = self._structure, self._mesh, self._backend
        rule, within = structure.body.on_wall(mesh, wall, node_counts(mesh.degree, mesh.dimension, False))
        row_of_cell = np.full(len(mesh), -1)
        row_of_cell[self._cells[are_on_it]] = np.flatnonzero(are_on_it)
        is_kept = row_of_cell[rule.cells] >= 0
        rule, within = rule.where(is_kept), within[:, is_kept]

        energies = [one for one in structure.integrands if one.kind is TermKind.ENERGY and structure.fills(one)]
        for batch in batches_of(mesh, Located(within, rule.weights, rule.cells[None], rule.points[None]), backend):
            parts = []
            for energy in energies:
                assert energy.domain
                is_in = holds(energy.domain, mesh.names, within[:, batch.entries.ravel()]).reshape(batch.entries.shape)
                parts.append((TermOnBatch(energy, batch, mesh.names, mesh.widths), backend.asarray(1.0 * is_in)))
            yield _Facets(row_of_cell[batch.cells[0]], batch, backend.asarray(rule.outward[:, batch.entries]), parts)

    def _outflows(self, fields: Polynomials) -> list[Array]:
        """Return σ·n on each batch, as unknowns × groups × points."""
        series, found = self._backend.asarray(fields.series()), []
        for _, batch, normals, energies in self._facets:
            outflows = self._backend.xp.zeros((len(self._found.sizes), *batch.weights.shape))
            for part, is_in in energies:
                for slot, flux in zip(part.integrand.slots, part.slopes(part.at(series)), strict=True):
                    if slot.derivative:
                        outflows[slot.unknown] += flux * is_in * normals[slot.derivative - 1]
            found.append(outflows)
        return found

    def _moments(self, densities: Iterable[Array]) -> HostArray:
        """Return those of such values, as the forces have them."""
        moments = np.zeros(self._found.forces.moments.shape)
        for facets, density in zip(self._facets, densities, strict=True):
            weighted = (density * facets.batch.weights).transpose(1, 0, 2)
            moments[facets.rows] = self._backend.to_host(weighted @ facets.batch.hats().transpose(0, 2, 1))
        return moments

    def _flux_slopes(self) -> HostArray:
        """Return the derivative of each facet's flux of each unknown, in the Legendre series of each field."""
        series, count = self._backend.asarray(self._found.solution.series()), len(self._found.sizes)
        derivatives = np.linalg.solve(self._basis.to_legendre[0], self._basis.to_legendre)
        slopes = np.zeros((len(self._cells), count, count, self._basis.size))
        for rows, batch, normals, energies in self._facets:
            for part, is_in in energies:
                for (row, column), modulus in part.curvatures(part.at(series)).items():
                    if row.derivative and self._structure.are_fields[column.unknown]:
                        density = modulus * is_in * normals[row.derivative - 1] * batch.stretch(column)
                        moments = self._backend.to_host(batch.moments(density))
                        slopes[rows, row.unknown, column.unknown] += moments @ derivatives[column.derivative].T
        return slopes * self._found.sizes[:, None]

    def _masses(self, cells: list[int]) -> Iterator[tuple[int, HostArray]]:
        """Yield each of these cells with the mean products of Legendre's polynomials over its part of the body."""
        mesh, whole_box = self._mesh, np.eye(self._basis.size)
        are_cut = self._found.indicators.are_cut & np.isin(np.arange(len(mesh)), cells)
        yield from ((cell, whole_box) for cell in cells if not are_cut[cell])
        counts = node_counts(mesh.degree, mesh.dimension, is_polynomial=True)
        for cell, nodes in self._structure.body.cut_nodes(mesh, are_cut, counts):
            table = table_in(self._basis, mesh.boxes[cell], nodes.points) * np.sqrt(nodes.weights / nodes.weights.sum())
            yield cell, table @ table.T

    def _responses_of_cells(self) -> Iterator[_Response]:
        found, slopes = self._found, self._flux_slopes()
        differences = found.difference @ self._basis.to_legendre[0] / found.sizes[:, None]
        groups_in = defaultdict(list)
        for facets in self._facets:
            for group, cell in enumerate(facets.batch.cells[0].tolist()):
                groups_in[cell].append((facets, group))

        for cell, mass in self._masses(list(groups_in)):
            check_deadline()
            rows = np.array([facets.rows[group] for facets, group in groups_in[cell]])
            tables = [self._backend.to_host(facets.batch.weighted_table(group)) for facets, group in groups_in[cell]]
            places, unknowns = np.nonzero(found.forces.are_loaded[rows])
            layers = _layers(slopes[rows[places], unknowns], mass, tables)
            norms = np.einsum("eum,fum->ef", layers @ mass, layers)
            limit = float((differences[cell] @ mass * differences[cell]).sum())
            yield _Response(cell, (rows[places], unknowns), layers, norms, limit)

    def _at_vertices(self, moments: HostArray) -> HostArray:
        """Sum the moments of all facets for each vertex of the mesh."""
        by_cell = np.zeros((len(self._mesh), *moments.shape[1:]))
        np.add.at(by_cell, self._cells, moments)
        return self._hats.pulled_back(by_cell)

    def _missing(self, outflows: list[Array], forces: Forces, doubts: HostArray) -> HostArray:
        """Return the flux that each facet lacks, for each unknown.

        A multiplier is only right in its products with continuous functions. So where a condition holds, what is
        missing is found for the hat of each vertex. The facets under that hat share it by their `doubts`.
        """
        missing, is_held = -forces.moments - self._moments(outflows), forces.are_held[..., None]
        totals, total_doubts = (self._at_vertices(np.where(is_held, moments, 0.0)) for moments in (missing, doubts))
        shared = self._hats.modes(totals / (total_doubts + TINY**0.5))[self._cells] * doubts
        return np.asarray(np.nan_to_num(np.where(is_held, shared, missing).sum(axis=2), posinf=0, neginf=0))

    def _with_flux(self, fields: Polynomials, missing: HostArray) -> Polynomials:
        changes = np.zeros(fields.modes.shape)
        for response in self._responses:
            amounts = missing[response.equations]
            if amounts @ response.norms @ amounts < response.limit:
                changes[response.cell] = np.tensordot(amounts, response.layers, 1) * self._found.sizes[:, None]
        return fields._replace(modes=fields.modes + changes @ np.linalg.inv(self._basis.to_legendre[0]))

    def solutions(self) -> tuple[Polynomials, Polynomials]:
        """Return the round's solution and its extrapolation, each with the fluxes that its forces ask for."""
        found = self._found
        better = found.solution._replace(modes=found.solution.modes + found.likely_excess * found.difference)
        better_forces = found.forces.extrapolated(found.lower_forces, found.likely_excess)
        outflows, better_outflows = self._outflows(found.solution), self._outflows(better)
        doubts = self._moments(abs(one - other) for one, other in zip(outflows, better_outflows, strict=True))
        return (
            self._with_flux(found.solution, self._missing(outflows, found.forces, doubts)),
            self._with_flux(better, self._missing(better_outflows, better_forces, doubts)),
        )
