"""B-splines on an interval: a kind of model that the package lacks, added in this one file."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from engd_np._adaptivity.phase import Restart
from engd_np._models import Matrix, Model


@dataclass(frozen=True)
class Splines(Model, saved_as="splines"):
    """u = offset + scale·Σ θₖBₖ, on equal intervals."""

    ends: tuple[float, float]
    offset: float
    scale: float
    intervals: int = 16
    degree: int = 5

    is_linear = True
    saved_fields: ClassVar = {name: name for name in ("ends", "offset", "scale", "intervals", "degree")}

    @property
    def size(self):
        return self.intervals + self.degree

    def describe(self):
        return f"{self.size} splines of degree {self.degree}"

    def level(self):
        return self.offset

    def typical_size(self):
        return self.scale

    def amplitudes(self):
        return np.ones(self.size)

    def magnitudes(self, theta, xp):
        return xp.ones(self.size)

    def at(self, points, orders, backend):
        knots = np.pad(np.linspace(*self.ends, self.intervals + 1), self.degree, mode="edge")
        basis = BSpline(knots, self.scale * np.eye(self.size), self.degree)
        tables = {alpha: backend.asarray(basis(points[0], *alpha).T) for alpha in orders}

        def jet(theta):
            values = {alpha: theta @ table + (0.0 if any(alpha) else self.offset) for alpha, table in tables.items()}
            return Jet(values, tables, backend)

        return jet


class Jet(NamedTuple):
    values: dict
    tables: dict
    backend: object

    def tangents(self, adjoints):
        return Matrix(sum(self.tables[alpha] * adjoint for alpha, adjoint in adjoints.items()), self.backend)


def open_on_splines(request):
    """Put all fields on splines, if they all have one coordinate."""
    beginning, parts = request.beginning, {}
    for field, known in beginning.fields.items():
        if len(field._names) > 1:
            return None
        model = Splines(field.domain._bounds[field._names[0]], known.offset, known.scale)
        parts[field] = model, np.zeros(model.size)
    return request.adaptivity.phase_for_fixed_models(), Restart(beginning.discretisation(parts), rebalance=True)
