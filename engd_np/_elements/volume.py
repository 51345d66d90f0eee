"""The unknowns as functions in L² of the body: their inner products, their norms and their sizes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._backend import Array, HostArray
from .._evidence.comparison import size_of
from .batches import Batch, Slot
from .structure import Structure
from .tangents import Gram, TangentSpace

_PROJECTION_DAMPING = 1e-10
"""It keeps a projection tame in the void of a cut cell."""


class Volume:
    """The `units` are the unknowns' expected sizes."""

    def __init__(self, structure: Structure, tangents: TangentSpace, batches: list[Batch], units: HostArray) -> None:
        self.batches = batches
        self.units = units
        self._structure = structure
        self._tangents = tangents
        self._backend = tangents.backend
        self._slots = [Slot(0, unknown, 0) for unknown in range(len(units))]
        self._measure = sum(batch.host_weights.sum() for batch in batches)

    def _values(self, theta: HostArray) -> list[list[Array]]:
        """Return those of each unknown, on each batch."""
        series = self._tangents.series(theta)
        return [batch.values(series, self._slots) for batch in self.batches]

    def _loads_of(self, values: Sequence[Sequence[Any]]) -> HostArray:
        loads = self._tangents.no_loads()
        for batch, of_batch in zip(self.batches, values, strict=True):
            batch.add_loads(loads, self._slots, of_batch)
        return self._tangents.pulled_back(loads)

    def inertia(self, theta: HostArray) -> HostArray:
        """Return the inner products of its function with the tangents."""
        return self._loads_of(self._values(theta))

    @cached_property
    def affine_loads(self) -> HostArray:
        """The inertias of a level and a slope along each axis for each field, and of each parameter, one to a row."""
        unknowns, terms = len(self.units), 1 + self._tangents.space.mesh.dimension
        thetas = (self._tangents.affine(unit.reshape(unknowns, terms)) for unit in np.eye(unknowns * terms))
        return np.array([self.inertia(theta) for theta in thetas if theta.any()])

    def projected(self, values: Sequence[Sequence[HostArray]], near: HostArray) -> HostArray:
        """Return the θ that best fits some values on each batch. Where they say nothing, it is `near`."""
        mass = Gram(self._tangents)
        for batch in self.batches:
            mass.add(batch, {(slot, slot): 1.0 for slot in self._slots})
        factor = self._tangents.factor(mass, _PROJECTION_DAMPING)
        assert factor
        loads = self._loads_of([list(map(self._backend.asarray, of_batch)) for of_batch in values])
        return near + factor.solve(loads - self.inertia(near))

    def _means(self, stacks: Sequence[Array]) -> HostArray:
        pairs = zip(self.batches, stacks, strict=True)
        sums = self._backend.xp.stack([(stack * batch.weights).sum(axis=2).sum(axis=1) for batch, stack in pairs])
        return np.asarray(self._backend.to_host(sums).sum(axis=0) / self._measure)

    def spreads(self, theta: HostArray) -> tuple[HostArray, HostArray]:
        """Return each unknown's mean and standard deviation."""
        stacks = list(map(self._backend.xp.stack, self._values(theta)))
        means = self._means(stacks)
        levels = self._backend.asarray(means[:, None, None])
        return means, np.sqrt(self._means([(stack - levels) ** 2 for stack in stacks]))

    def _pooled(self, norms: HostArray) -> HostArray:
        """A component has the norm of its whole tensor."""
        return np.array([np.hypot.reduce(norms[indices]) for indices in self._structure.statement.components])

    def sizes(self, theta: HostArray) -> HostArray:
        """Return each field's variation, and each parameter's size. For a level field, its unit stands in."""
        means, deviations = self.spreads(theta)
        levels = self._pooled(np.hypot(means, deviations))
        variations = np.where(self._structure.are_fields, self._pooled(deviations), levels)
        return np.array(list(map(size_of, variations, levels, self.units)))

    def relative(self, change: HostArray, theta: HostArray) -> float:
        """Return the largest norm of an unknown's change, over its size at θ."""
        return float((self._pooled(np.hypot(*self.spreads(change))) / self.sizes(theta)).max())
