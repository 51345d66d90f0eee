"""Polynomials on the cells of one window of time after another. They are NaN where the windows have not reached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

import numpy as np

from .._backend import Array, Backend, HostArray
from .._cells.polynomials import Cells, counted
from .._geometry import Slabs
from .._models import Orders, Sampler


@dataclass(frozen=True, eq=False)
class Windows(Cells, saved_as="windows"):
    mesh: Slabs
    reached: tuple[float, float] = (-inf, inf)
    """The times between which it has values."""

    saved_fields: ClassVar[Mapping[str, str]] = {**Cells.saved_fields, "reached": "reached"}

    @property
    def time_axis(self) -> int:
        return self.mesh.time_axis

    @property
    def is_finished(self) -> bool:  # type: ignore[override]
        return not np.isfinite(self.reached).any()

    @property
    def times_reached(self) -> tuple[float, float]:
        first, last = self.mesh.bounds[self.time_axis].clip(*self.reached).tolist()
        return first, last

    def describe(self) -> str:
        mesh = self.mesh
        words = f"{counted(len(mesh.firsts) - 1, 'window')} of degree {mesh.degrees[0, self.time_axis]} in time"
        degrees_in_space = np.delete(mesh.degrees, self.time_axis, axis=1)
        if not degrees_in_space.size:
            return words
        most_cells = int(np.diff(mesh.firsts).max())
        return f"{words}, with at most {counted(most_cells, 'cell')} of degree up to {degrees_in_space.max()}"

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        sampler, times = super().at(points, orders, backend), points[self.mesh.time_axis]
        if not (is_beyond := (times < self.reached[0]) | (self.reached[1] < times)).any():
            return sampler

        def masked(theta: Array) -> Any:
            jet: Any = sampler(theta)
            jet.values = {
                alpha: values + backend.asarray(np.where(is_beyond, np.nan, 0)) for alpha, values in jet.values.items()
            }
            return jet

        return masked
