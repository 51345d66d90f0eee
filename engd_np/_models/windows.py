"""Polynomials on the cells of one window of time after another. They are NaN where the windows have not reached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

import numpy as np

from .._backend import Array, Backend, HostArray
from .._geometry import Slabs
from .base import Orders, Sampler
from .cells import Cells


@dataclass(frozen=True, eq=False)
class Windows(Cells, saved_as="windows"):
    mesh: Slabs
    reached: tuple[float, float] = (-inf, inf)
    """The times between which it has values."""

    saved_fields: ClassVar[Mapping[str, str]] = {**Cells.saved_fields, "reached": "reached"}

    def describe(self) -> str:
        mesh, axis = self.mesh, self.mesh.time_axis
        count, in_space = len(mesh.firsts) - 1, np.delete(mesh.degrees, axis, axis=1)
        words = f"{count:,} window{'s' * (count > 1)} of degree {mesh.degrees[0, axis]} in time"
        if not in_space.size:
            return words
        most = int(np.diff(mesh.firsts).max())
        return f"{words}, with at most {most:,} cell{'s' * (most > 1)} of degree up to {in_space.max()}"

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        sampler, times = super().at(points, orders, backend), points[self.mesh.time_axis]
        if not (is_beyond := (times < self.reached[0]) | (self.reached[1] < times)).any():
            return sampler

        def masked(theta: Array) -> Any:
            jet: Any = sampler(theta)
            jet.values = {
                alpha: own + backend.asarray(np.where(is_beyond, np.nan, 0)) for alpha, own in jet.values.items()
            }
            return jet

        return masked
