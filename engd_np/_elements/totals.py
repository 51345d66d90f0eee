"""Conditions on integrals, such as a mean or a volume.

Each has one multiplier, as a point does in `parts.py`. But it ties all cells together, so its penalty stays out of the
sparse Hessian, and Newton's method adds it by bordering.
"""

import numpy as np

from .._assembly.evaluator import Site, given_values
from .._assembly.integrals import quadrature
from .._backend import TINY, HostArray
from .._geometry import Rule
from .parts import TermOnBatch
from .quadrature import Quadrature
from .structure import Structure, TermKind
from .tangents import TangentSpace

_PENALTY = 1e3
"""Over the stiffness of a cell. One condition can't lock the cells, so it may be large."""


class Totals:
    """Each is a row times θ, plus an offset."""

    def __init__(self, structure: Structure, rules: Quadrature, tangents: TangentSpace) -> None:
        count, mesh, backend = len(structure.totals), tangents.space.mesh, tangents.backend
        self.rows, self._offsets = np.zeros((count, tangents.size)), np.zeros(count)
        self.reaches = np.zeros((count, tangents.count))
        """How much each changes as an unknown varies gently by 1."""
        lengths = [1.0, *np.ptp(mesh.bounds, axis=1)]
        for place, total in enumerate(structure.totals):
            loads, at_rest = tangents.no_loads(), tangents.no_loads()
            self._offsets[place] = np.sum(
                given_values([total.rest], Site.of(Rule.uniform({})), quadrature(1.0))[total.rest]
            )
            for summand in total.summands:
                for batch in rules.batches(summand):
                    part = TermOnBatch(summand, batch, rules.names(summand), mesh.widths)
                    values = part.at(at_rest)
                    self._offsets[place] += float(part.add_loads(loads, values)[0])
                    for slot, slope in zip(summand.slots, part.slopes(values), strict=True):
                        reach = backend.to_host((abs(slope) * batch.weights).sum())
                        self.reaches[place, slot.unknown] += reach / lengths[slot.derivative]
            self.rows[place] = tangents.pulled_back(loads)
        self._ceilings: HostArray = np.array(
            [0.0 if total.kind is TermKind.INEQUALITY else np.inf for total in structure.totals]
        )
        self.multipliers: HostArray = np.zeros(count)
        self.penalties: HostArray = np.zeros(count)

    def set_penalties(self, stiffness: HostArray) -> None:
        """Take that of a typical cell against each unknown."""
        self.penalties = _PENALTY / (self.reaches**2 @ (1 / stiffness) + TINY**0.5)

    def _values(self, theta: HostArray) -> HostArray:
        return self.rows @ theta + self._offsets

    def reactions(self, theta: HostArray) -> HostArray:
        return np.minimum(self.multipliers + self.penalties * self._values(theta), self._ceilings)

    def are_held(self, theta: HostArray) -> np.ndarray:
        return self.reactions(theta) < self._ceilings

    def violations(self, theta: HostArray) -> HostArray:
        return np.minimum(self._values(theta), self._ceilings)

    def at(self, theta: HostArray) -> tuple[float, HostArray]:
        """Return their part of the augmented Lagrangian, and its gradient."""
        reactions = self.reactions(theta)
        values = np.minimum(self._values(theta), self._ceilings - self.multipliers / (self.penalties + TINY))
        return float(values @ (self.multipliers + reactions) / 2), reactions @ self.rows
