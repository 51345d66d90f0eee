"""How little of an energy's error two more degrees remove at a singularity, from its measured exponent.

Where a field goes with rᵏ in the plane or along an edge, the error that a cell of degree p spreads goes with p⁻⁴ᵏ
(Babuška and Suri, 1987). At an end of an interval it goes with p⁻²ᵏ. For k near 0.1, the step is a tenth of the error.
"""

from itertools import product
from math import log

import numpy as np

from .._assembly.points import rule_at
from .._assembly.statement import Statement
from .._backend import HostArray
from .._language import Domain
from .._models import Approximation, MeshModel
from .projection import Projection
from .transfer import EXTRA_DEGREES

_DIRECTIONS = 200
_RADII, _NEAREST = 16, 4
"""The field is compared at two distances with this ratio. Where there is room, the nearer is so many times the cell's
width, as the cell's own error flattens the field beside it."""
_FARTHEST = 0.4
"""As a share of the domain."""
_ALGEBRAIC = 1e-3
"""If two more degrees change a cell's slopes by a smaller share, its coefficients fall too fast for a singularity."""
_LAYER, _WEAKEST, _STRONG = -0.3, 0.02, 0.75
"""A lower exponent than the first is that of a layer or a peak. The second is the least that can be measured. From the
third on, the step is most of the error."""


def _variations(domain: Domain, model: MeshModel, theta: HostArray, place: HostArray, radii: list[float]) -> HostArray:
    """Return how much a field changes from each distance about a place to half of it. They are shares of the domain."""
    directions = np.random.default_rng(0).normal(size=(len(place), _DIRECTIONS))
    directions *= np.ptp(model.mesh.bounds, axis=1)[:, None] / np.linalg.norm(directions, axis=0)
    rings = [place[:, None] + share * radius * directions for radius in radii for share in (1, 0.5)]
    is_inside = np.all([domain._inside(rule_at(ring, domain._names).points) for ring in rings], axis=0)
    if not is_inside.any():
        return np.zeros(len(radii))
    values = np.array([model.values(theta, ring[:, is_inside]) for ring in rings])
    return np.asarray(np.sqrt(((values[::2] - values[1::2]) ** 2).mean(axis=1)))


def _squared_slopes(projection: Projection, model: MeshModel, theta: HostArray) -> HostArray:
    """Return their integral over each cell."""
    derivatives = (
        model.differentiated(theta, tuple(axis)) for axis in np.eye(model.mesh.dimension, dtype=int).tolist()
    )
    squares = sum(projection.mean_squares(slope.scale * values) for slope, values in derivatives)
    return np.asarray(squares * projection.volumes)


def _gain_of_field(domain: Domain, model: MeshModel, theta: HostArray, step: HostArray) -> float:
    """The singular cell is the one in which the step has the most energy, and the field is steepest at its corner."""
    mesh, projection = model.mesh, Projection.on(domain, model.mesh)
    energies = _squared_slopes(projection, model, step)
    cell = int(np.argmax(energies))
    if not energies[cell] > _ALGEBRAIC**2 * _squared_slopes(projection, model, theta)[cell]:
        return 1.0

    width = float(mesh.shares[cell].max())
    corners = np.array(list(product(*mesh.boxes[cell])))
    corner = max(corners, key=lambda place: _variations(domain, model, theta, place, [width / _RADII])[0])

    def exponent_within(far: float) -> float:
        outer, inner = _variations(domain, model, theta, corner, [far, far / _RADII])
        return log(outer / inner, _RADII) if outer and inner else np.inf

    # A smooth field may show any exponent from afar, but inside its cell it is nearly linear.
    exponent = exponent_within(min(_RADII * _NEAREST * width, _FARTHEST))
    if not (_LAYER < exponent < _STRONG and exponent_within(width / _NEAREST) < _STRONG):
        return 1.0
    degree = float(mesh.degrees[cell].mean()) - EXTRA_DEGREES
    power = 2 * min(mesh.dimension, 2) * max(exponent, _WEAKEST)
    return float(1 / (1 - (degree / (degree + EXTRA_DEGREES)) ** power))


def gain_at_singularity(statement: Statement, richer: Approximation, step: HostArray) -> float:
    """Return the factor on Newton's step for an energy, from a solution that has been given two more degrees."""
    parts, steps = richer.meshed_parts, richer.at(step).meshed_parts
    places = {field: statement.index[field] for field in statement.plain_fields}
    gains = [_gain_of_field(field.domain, *parts[index], steps[index][1]) for field, index in places.items()]
    return max(gains, default=1.0)
