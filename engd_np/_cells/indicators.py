"""How well meshes resolve a solution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from .._adaptivity.diagnostics import Diagnostics
from .._assembly.cell_scales import reach
from .._assembly.discretisation import Discretisation
from .._assembly.statement import Statement
from .._assembly.suitability import by_domain
from .._assembly.terms import ProblemObjective
from .._backend import HostArray
from .._core import Status
from .._evidence.imbalance import ResidualNorms, residual_norms
from .._geometry import Mesh
from .._language import Domain, Field
from .._methods import CorrectionState
from .._models import Approximation
from .projection import Projection
from .spectra import spectra
from .start import least_degrees, orders_of
from .subdivision import Subdivider
from .survey import Surveyor
from .transfer import Meshes, meshes_of, on_meshes

NOISE_LEVEL = 1e-10
"""Rounding may explain a smaller relative size, be it of a field or of its last coefficients."""
RESCALING = 4
"""A field that is off its scale by this factor gets another."""

_UNSETTLED, _EXPLAINED = 1e-4, 100
"""A change from mesh to mesh matters if it endangers a success, and is so many times what the indicator explains."""
_UNCONVERGED = 0.1
"""While the decrement is above this share of the imbalance, Newton's steps have not arrived."""
_UNEXPLAINED, _LEAST_WRONG = 300, 1e-6
"""An imbalance of so many times the indicator, and beyond any rounding, shows a wrong minimum."""


def projections_of(statement: Statement, approximation: Approximation) -> dict[Domain, Projection]:
    return {domain: Projection.on(domain, mesh) for domain, mesh in meshes_of(statement, approximation).items()}


def _size(projection: Projection, theta: HostArray) -> float:
    """Return a field's root mean square, overall or in a cell that matters. A layer does, and a corner doesn't."""
    mesh, squares = projection.mesh, projection.mean_squares(theta)
    volumes = mesh.shares.prod(axis=1)
    return float(np.sqrt(max(squares @ volumes / volumes.sum(), (squares * reach(mesh) ** 3).max())))


def field_sizes(statement: Statement, projections: Mapping[Domain, Projection], at: Approximation) -> dict[int, float]:
    """Return the size of each field about its offset, in its own scale."""
    parts = at.meshed_parts
    return {
        index: _size(projections[domain], parts[index][1])
        for domain, fields in by_domain(statement).items()
        for index in map(statement.index.__getitem__, fields)
    }


def _centred(statement: Statement, projections: Mapping[Domain, Projection], at: Approximation) -> Approximation:
    """Return the same fields with their means as offsets, so that the zero of a unit has no part in their sizes."""
    parts, centred = at.meshed_parts, {}
    for domain, fields in by_domain(statement).items():
        for index in map(statement.index.__getitem__, fields):
            model, theta = parts[index]
            mean = projections[domain].mean(theta)
            centred[index] = replace(model, offset=model.offset + model.scale * mean), theta - mean * model.constant()
    return at.with_parts(centred)


@dataclass(frozen=True, eq=False)
class CellIndicators:
    """The error indicators of one or more solutions on the meshes of an objective."""

    statement: Statement
    projections: Mapping[Domain, Projection]
    objective: ProblemObjective
    thetas: Sequence[HostArray]
    residuals: ResidualNorms
    amplification: float = 1.0
    """The true error over the indicator, where that is known to be large."""

    @property
    def meshes(self) -> dict[Domain, Mesh]:
        return {domain: projection.mesh for domain, projection in self.projections.items()}

    def _subdivider(self, domain: Domain, fields: Sequence[Field]) -> Subdivider:
        statement, scales, projection = self.statement, self.objective.cells.scales, self.projections[domain]
        indices = [statement.index[field] for field in fields]
        thetas = [theta[self.objective.layout.spans[index]] for theta in self.thetas for index in indices]
        weights = [scales.models[index].scale / scales.units[index] for index in indices] * len(self.thetas)
        residuals = self.residuals.by_cell[projection.mesh]
        return Subdivider(
            domain,
            projection.mesh,
            spectra(projection, thetas, weights, residuals, max(map(statement.order, fields))),
            scales.importance[projection.mesh],
            residuals,
            Surveyor(statement, domain, fields).vertices(),
            least_degrees(orders_of(statement, fields)),
        )

    @cached_property
    def _subdividers(self) -> dict[Domain, Subdivider]:
        return {domain: self._subdivider(domain, fields) for domain, fields in by_domain(self.statement).items()}

    @cached_property
    def error(self) -> float:
        """The largest indicator of a cell."""
        return max(max(subdivider.errors) for subdivider in self._subdividers.values())

    @property
    def imbalance(self) -> float:
        """The largest scaled residual of an equation, with its interface conditions."""
        return max(self.residuals.by_term.values(), default=0.0)

    def refined(self, target: float) -> dict[Domain, Mesh]:
        """Return meshes on which the indicator should be about `target`."""
        return {domain: one.refined(target, (), self.amplification) for domain, one in self._subdividers.items()}

    def sharpened(self, bound: float) -> dict[Domain, Mesh]:
        """Return meshes for layers that are a few times thinner."""
        return {domain: one.sharpened(bound) for domain, one in self._subdividers.items()}

    def cut_where_above(self, bound: float) -> dict[Domain, Mesh]:
        return {domain: one.cut_where_above(bound) for domain, one in self._subdividers.items()}

    def closer_to_corners(self) -> dict[Domain, Mesh]:
        return {domain: one.closer_to_corners() for domain, one in self._subdividers.items()}

    def count_above(self, bound: float) -> int:
        """Return how many cells have a larger indicator."""
        return sum(error > bound for one in self._subdividers.values() for error in one.errors)


class Resolution(NamedTuple):
    """What Newton's steps on one set of meshes have shown."""

    discretisation: Discretisation
    """The best iterate, in the scales that its fields turned out to have."""
    indicators: CellIndicators
    is_unconverged: bool
    """Whether the steps were still under way."""

    @property
    def imbalance(self) -> float:
        return self.indicators.imbalance

    @property
    def is_wrong(self) -> bool:
        """Whether the fields are resolved, and yet the equations don't hold: a minimum that is no solution."""
        statement = self.indicators.statement
        if statement.is_fit or not statement.is_nonlinear:
            return False
        return self.imbalance > max(_UNEXPLAINED * self.indicators.error, _LEAST_WRONG)

    def on(self, meshes: Meshes) -> Discretisation:
        """Return the iterate on other meshes."""
        return self.discretisation.of(on_meshes(self.indicators.statement, self.discretisation.approximation, meshes))


def resolution_of(now: Diagnostics, last_error: float) -> Resolution:
    """`last_error` is the indicator of the solution that the run started from, if that was of the same problem."""
    statement, approximation = now.statement, now.discretisation.approximation
    projections = projections_of(statement, approximation)
    centred = _centred(statement, projections, approximation)
    sizes = field_sizes(statement, projections, centred)
    varying = {index: size for index, size in sizes.items() if size > NOISE_LEVEL}
    discretisation, point = now.discretisation, now.point
    # The first scales are only guessed from the terms, and so from their wording. No indicator may rest on them.
    is_first = last_error == inf
    if is_first or statement.is_nonlinear or any(not 1 / RESCALING < size < RESCALING for size in varying.values()):
        parts = centred.meshed_parts
        rescaled = {index: parts[index][0].rescaled(parts[index][1], size) for index, size in varying.items()}
        discretisation = discretisation.of(approximation.with_parts(rescaled))
        point = now.assembler.first_point(discretisation)  # the rows must be scaled for this iterate
    residuals = residual_norms(point, statement.must_hold)
    if discretisation.is_collocated:  # its own points show nothing of what a cell misses
        between = now.assembler.first_point(discretisation._replace(is_collocated=False))
        residuals = residuals._replace(by_cell=residual_norms(between, statement.must_hold).by_cell)
    indicators = CellIndicators(statement, projections, point.objective, [discretisation.theta], residuals)

    if last_error < inf and not statement.is_fit:
        # In a slender body, least squares leaks much of a load through corners whose residuals are tiny.
        # That moves every field, whereas a singular pressure changes by itself.
        step = approximation.theta - now.objective.backend.to_host(now.objective.theta0)
        changes = field_sizes(statement, projections, approximation.at(step))
        shares = [changes[index] / size for index, size in varying.items()]
        ratio = min(shares, default=0.0) / last_error
        if ratio > _EXPLAINED and ratio * indicators.error > _UNSETTLED:
            indicators = replace(indicators, amplification=ratio)

    return Resolution(discretisation, indicators, statement.is_nonlinear and not _has_arrived(now, indicators))


def _has_arrived(now: Diagnostics, indicators: CellIndicators) -> bool:
    state = now.progress.state
    if isinstance(state, CorrectionState) and (state.is_settled or now.ended is Status.converged):
        return True
    if now.discretisation.is_collocated or not now.progress.steps:
        return False
    return now.progress.decrement <= max(_UNCONVERGED * indicators.imbalance, NOISE_LEVEL * now.reference)
