"""The few members of a family that span all the others, found by pivoted QR on their samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from .._backend import HostArray
from .._geometry import SparseGrid
from .._models import Approximation, Part
from .._resumable import resumable


@resumable
class Skeleton(NamedTuple):
    """One field at all the nodes of a grid."""

    points: HostArray
    """Where the members are sampled, with one coordinate to a row."""
    size: float
    """The field's variation, by which its errors are judged."""
    members: Approximation
    samples: HostArray
    """Points × members, scaled so that a column's norm is a root mean square over `size`."""
    surpluses: HostArray
    """Nodes × members."""

    @staticmethod
    def empty(points: HostArray, size: float) -> "Skeleton":
        nothing = Approximation((), np.empty(0))
        return Skeleton(points, size, nothing, np.empty((points.shape[1], 0)), np.empty((0, 0)))

    def scaled(self, values: HostArray) -> HostArray:
        return np.asarray(values / (self.size * np.sqrt(self.points.shape[1])))

    def with_nodes(self, grid: SparseGrid, members: Sequence[Part], values: HostArray, noise: float) -> "Skeleton":
        """Return it with the last nodes of a grid. A member that others match within `noise` is not kept."""
        candidates, samples = [*self.members.parts, *members], np.hstack([self.samples, self.scaled(values)])
        upper, order = qr(samples, mode="r", pivoting=True)
        rank = max(np.count_nonzero(abs(upper.diagonal()) > noise), 1)
        shares = np.zeros((len(candidates), rank))
        if upper[0, 0]:
            shares[order] = solve_triangular(upper[:rank, :rank], upper[:rank]).T
        earlier = len(self.members.models)
        surpluses = grid.with_values(self.surpluses @ shares[:earlier], shares[earlier:])
        kept = Approximation.of(candidates[place] for place in order[:rank])
        return self._replace(members=kept, samples=samples[:, order[:rank]], surpluses=surpluses)

    def norms(self, shares: HostArray) -> HostArray:
        """Return the relative size of each row's combination of the members."""
        return np.asarray(np.linalg.norm(shares @ np.linalg.qr(self.samples, mode="r").T, axis=1))
