"""The few members of a family that span all the others, found by pivoted QR on their samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from .._backend import FORMULA_ROUNDING, HostArray, Indices
from .._models import Approximation, Part
from .._resumable import resumable
from .model import member_values
from .neighbours import affine_map

_MARGIN = 3
"""A skeleton matches its nodes so many times more closely than it must, so that later ones are seldom strangers."""


def sampled(members: Part, points: HostArray) -> HostArray:
    """Return the values of a member; or of several on one linear model, one to a row."""
    (model, thetas), orders = members, (0,) * len(points)
    if thetas.size == model.size:
        return member_values((model, thetas.ravel()), points, [orders])[orders].reshape(*thetas.shape[:-1], -1)
    offsets, tangents = affine_map(model, points, orders)
    return offsets + thetas @ tangents


class Placed(NamedTuple):
    """Some members of a batch, against a skeleton."""

    indices: Indices
    shares: HostArray
    """Each one's combination of the skeleton's members."""
    strangers: dict[int, Part]
    """Those that no combination matches, by their places in the batch."""


@resumable
class Skeleton(NamedTuple):
    """One field at all the nodes of a grid."""

    points: HostArray
    """Where the members are sampled, with one coordinate to a row."""
    size: float
    """The field's variation, by which its errors are judged."""
    noise: float
    """Members that differ by a smaller share of that are not told apart."""
    members: Approximation
    samples: HostArray
    """Members × points, scaled so that a row's norm is a root mean square over `size`."""
    shares: HostArray
    """Nodes × members."""

    @staticmethod
    def empty(points: HostArray, size: float, level: float, noise: float) -> "Skeleton":
        nothing, noise = Approximation((), np.empty(0)), max(noise, FORMULA_ROUNDING * level / size)
        return Skeleton(points, size, noise, nothing, np.empty((0, points.shape[1])), np.empty((0, 0)))

    def samples_of(self, members: Part) -> HostArray:
        return np.asarray(sampled(members, self.points) / (self.size * np.sqrt(self.points.shape[1])))

    def placed(self, batch: Sequence[tuple[Indices, Part]]) -> Placed:
        """Each rank does this for its own members, so that only their shares need to travel."""
        indices = np.concatenate([some for some, _ in batch])
        samples = np.vstack([self.samples_of(members) for _, members in batch])
        basis, upper = np.linalg.qr(self.samples.T)
        components = samples @ basis
        is_spanned = np.linalg.norm(samples - components @ basis.T, axis=1) <= self.noise
        if not self.samples.any():  # it can't be solved for shares
            is_spanned[:], upper = False, np.eye(len(upper))
        shares = solve_triangular(upper, components[is_spanned].T).T if len(upper) else components[is_spanned]
        every = [(model, theta) for _, (model, thetas) in batch for theta in thetas]
        return Placed(indices[is_spanned], shares, {indices[at]: every[at] for at in np.flatnonzero(~is_spanned)})

    def with_batch(self, every: Sequence[Placed]) -> "Skeleton":
        """Return it with more nodes. The strangers among them compete with its own members."""
        strangers = dict(sorted(item for placed in every for item in placed.strangers.items()))
        first, earlier = len(self.shares), len(self.members.models)
        count = sum(len(placed.indices) for placed in every) + len(strangers)
        shares = np.pad(self.shares, ((0, count), (0, 0)))
        for placed in every:
            shares[first + placed.indices] = placed.shares
        if not strangers:
            return self._replace(shares=shares)

        candidates = [*self.members.parts, *strangers.values()]
        samples = np.vstack([self.samples, *map(self.samples_of, strangers.values())])
        upper, order = qr(samples.T, mode="r", pivoting=True)
        rank = max(int(np.count_nonzero(abs(upper.diagonal()) > self.noise / _MARGIN)), 1)
        combinations = np.zeros((len(candidates), rank))
        if upper[0, 0]:
            combinations[order] = solve_triangular(upper[:rank, :rank], upper[:rank]).T
        shares = shares @ combinations[:earlier]
        shares[first + np.array(list(strangers))] = combinations[earlier:]
        kept = Approximation.of(candidates[place] for place in order[:rank])
        return self._replace(members=kept, samples=samples[order[:rank]], shares=shares)

    def norms(self, shares: HostArray) -> HostArray:
        """Return the relative size of each row's combination of the members."""
        upper = np.asarray(np.linalg.qr(self.samples.T, mode="r"))
        return np.asarray(np.linalg.norm(shares @ upper.T, axis=1))
