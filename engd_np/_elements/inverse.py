"""The inverse of a Hessian that may leave some modes free, and that conditions on integrals may add to."""

import numpy as np
from scipy.linalg import null_space

from .._backend import ROOT_ROUNDING, HostArray
from .._sparse.cholesky import Cholesky
from .objective import EnergyObjective

_BY_DAMPING = 1 / 3
"""A mode is free if the damping has over this share of its stiffness. For any other, that share is next to nothing."""


class Inverse:
    """That at θ, from the factor of its sparse part."""

    def __init__(self, objective: EnergyObjective, factor: Cholesky, theta: HostArray) -> None:
        self._objective = objective
        self._factor = factor
        self._modes, self._inertias = self._free_modes()

        totals, are_held = objective.totals, objective.totals.are_held(theta)
        self._rows = totals.rows[are_held]
        self._responses = np.reshape([self._relieved(row) for row in self._rows], self._rows.shape)
        self._compliances = self._rows @ self._responses.T + np.diag(1 / totals.penalties[are_held])

        # The integrals may hold some of the free modes, as a mean holds a level.
        seen = self._rows @ self._modes.T
        is_clear = abs(seen) > ROOT_ROUNDING * abs(self._rows) @ abs(self._modes).T
        unseen = null_space(seen * is_clear).T
        self._held = null_space(unseen).T @ self._modes
        self.free = unseen @ self._modes
        """The changes of θ that no term notices, one to a row. They are orthonormal in L²."""
        self.free_loads = unseen @ self._inertias
        """Their inner products in L² with the tangents."""

    def damped(self, loads: HostArray) -> HostArray:
        """Return the response of the sparse part, with its damping."""
        self._objective.work += self._objective.tangents.solve_work
        return self._factor.solve(loads)

    def _free_modes(self) -> tuple[HostArray, HostArray]:
        """Return the responses to affine loads that only the damping resists, and their inner products in L²."""
        objective, loads = self._objective, self._objective.volume.affine_loads
        responses = self.damped(loads.T)
        compliances, mixtures = np.linalg.eigh(loads @ responses)
        modes = (responses @ mixtures).T
        modes = modes[(compliances > 0) & (modes**2 @ self._factor.shift > _BY_DAMPING * compliances)]
        if not len(modes):
            return modes, modes
        modes /= abs(modes).max(axis=1, keepdims=True)
        inertias = np.array([objective.volume.inertia(mode) for mode in modes])
        squares, mixtures = np.linalg.eigh(modes @ inertias.T)
        is_kept = squares > ROOT_ROUNDING * squares.max()
        normalising = (mixtures[:, is_kept] / np.sqrt(squares[is_kept])).T
        return normalising @ modes, normalising @ inertias

    def _relieved(self, loads: HostArray) -> HostArray:
        """Return the response to loads whose part on the free modes is balanced by inertia. Those modes stay."""
        found = self.damped(loads - (self._modes @ loads) @ self._inertias)
        return np.asarray(found - (self._inertias @ found) @ self._modes)

    def response(self, loads: HostArray) -> HostArray:
        """The reactions of the integrals must balance the loads on the modes that they hold."""
        found = self._relieved(loads)
        if not len(self._rows):
            return found
        seen = self._rows @ self._held.T
        bordered = np.block([[self._compliances, -seen], [seen.T, np.zeros((len(self._held),) * 2)]])
        unknowns = np.linalg.solve(bordered, np.concatenate([self._rows @ found, self._held @ loads]))
        reactions, amounts = np.split(unknowns, [len(self._rows)])
        return np.asarray(found - reactions @ self._responses + amounts @ self._held)
