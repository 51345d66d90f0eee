"""What a run on cells has shown of its meshes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf

import numpy as np

from .._backend import HostArray
from .._discretisation import Discretisation, ProblemObjective, Statement, by_domain, reach
from .._geometry import Mesh
from .._language import Domain
from .._models import Cells
from .._settings import Continuation, Meshing
from .diagnostics import Diagnostics
from .growth import with_models
from .imbalance import ResidualNorms, residual_norms
from .meshing import least_degrees, meshes_of
from .spectra import spectra
from .subdivision import Subdivider
from .survey import Surveyor
from .transfer import Projection


def _size(projection: Projection, theta: HostArray) -> float:
    """A field's root mean square, overall or in a cell that matters: a layer does, and a singular corner doesn't."""
    mesh, squares = projection.mesh, projection.mean_squares(theta)
    volumes = mesh.shares.prod(axis=1)
    return float(np.sqrt(max(squares @ volumes / volumes.sum(), (squares * reach(mesh) ** 3).max())))


class Indicators:
    """Of one or more solutions on the same meshes. A subclass gives their θ, their objective and their residuals."""

    _thetas: list[HostArray]
    _objective: ProblemObjective
    _residuals: ResidualNorms
    amplification = 1.0
    """The true error over the indicator, where that is known to be large."""

    def __init__(self, statement: Statement, chosen: Discretisation) -> None:
        self._statement, self._spans = statement, chosen.layout.spans
        self._groups, self.meshes = by_domain(statement), meshes_of(statement, chosen)
        self._projections = {domain: Projection.on(domain, mesh) for domain, mesh in self.meshes.items()}

    def _sizes(self, theta: HostArray, scales: Sequence[float]) -> list[float]:
        """Of each field, or of the largest component of its tensor, in its own scale."""
        sizes = np.zeros(len(scales))
        for domain, fields in self._groups.items():
            for index in map(self._statement.index.__getitem__, fields):
                sizes[index] = _size(self._projections[domain], theta[self._spans[index]])
        pairs = zip(self._statement.components, scales, strict=True)
        return [float(max(sizes[at] * (scales[at] / scale) for at in indices)) for indices, scale in pairs]

    @cached_property
    def _subdividers(self) -> dict[Domain, Subdivider]:
        found, statement, scales = {}, self._statement, self._objective.cells.scales
        for domain, fields in self._groups.items():
            mesh, indices = self.meshes[domain], [statement.index[field] for field in fields]
            thetas = [theta[self._objective.layout.spans[index]] for theta in self._thetas for index in indices]
            weights = [scales.models[index].scale / scales.units[index] for index in indices] * len(self._thetas)
            residuals = self._residuals.by_cell[mesh]
            own = spectra(self._projections[domain], thetas, weights, residuals, max(map(statement.order, fields)))
            vertices, least = Surveyor(statement, domain, fields).vertices(), least_degrees(statement, fields)
            found[domain] = Subdivider(domain, mesh, own, scales.importance[mesh], residuals, vertices, least)
        return found

    @cached_property
    def error(self) -> float:
        """The largest indicator of a cell."""
        return max(max(own.errors) for own in self._subdividers.values())

    @property
    def imbalance(self) -> float:
        """The largest scaled residual of an equation, with its seams."""
        return max(self._residuals.by_term.values(), default=0.0)

    def refined(self, target: float) -> dict[Domain, Mesh]:
        return {domain: own.refined(target, (), self.amplification) for domain, own in self._subdividers.items()}

    def sharpened(self, bound: float) -> dict[Domain, Mesh]:
        return {domain: own.sharpened(bound) for domain, own in self._subdividers.items()}


class Resolution(Indicators):
    """Of a run's best iterate. `start` is that iterate in the scales that it has shown."""

    def __init__(self, now: Diagnostics, last_error: float = inf) -> None:
        """`last_error` is the indicator of the solution that it started from, if that was of the same problem."""
        super().__init__(now.statement, now.chosen)
        self._now, new, models = now, {}, now.chosen.models
        scales = [model.scale if isinstance(model, Cells) else 1.0 for model in models]
        sizes = self._sizes(now.theta, scales)
        for index, (model, size) in enumerate(zip(models, sizes, strict=True)):
            is_off = size > Meshing.noise and not 1 / Meshing.rescaling < size < Meshing.rescaling
            if is_off and isinstance(model, Cells):
                new[index] = replace(model, scale=model.scale * size), now.theta[self._spans[index]] / size
        self.start, self._is_rescaled = with_models(now.chosen.without_additions(), now.theta, new), bool(new)
        self._thetas = [self.start.theta]
        if last_error < inf and not now.statement.is_fit:
            # In a slender body, least squares leaks much of a load through corners whose residuals are tiny.
            # That moves every field, whereas a singular pressure changes by itself.
            moved = self._sizes(now.theta - now.objective.backend.to_host(now.objective.theta0), scales)
            shares = [own / size for own, size in zip(moved, sizes, strict=True) if size > Meshing.noise]
            ratio = min(shares, default=0.0) / last_error
            if ratio > Meshing.explained and ratio * self.error > Meshing.unsettled:
                self.amplification = ratio

    @cached_property
    def _objective(self) -> ProblemObjective:  # type: ignore[override]
        """With its rows scaled for this iterate."""
        if self._is_rescaled or self._statement.is_nonlinear:
            return self._now.discretiser.objective(self.start.chosen, self.start.theta)
        return self._now.objective

    @cached_property
    def _residuals(self) -> ResidualNorms:  # type: ignore[override]
        now, objective = self._now, self._objective
        point = now.point if objective is now.objective else objective.evaluate(objective.theta0)
        return residual_norms(point, self._statement.must_hold)

    @property
    def is_unconverged(self) -> bool:
        """Whether Newton's steps were still under way."""
        most = max(Continuation.unconverged * self.imbalance, Meshing.rounding * self._now.reference)
        return self._statement.is_nonlinear and not self._now.progress.decrement <= most

    @property
    def is_wrong(self) -> bool:
        """Whether the fields are resolved, and yet the equations don't hold: a minimum that is no solution."""
        most = max(Continuation.unexplained * self.error, Continuation.least_wrong)
        return self._statement.is_nonlinear and not self._statement.is_fit and self.imbalance > most
