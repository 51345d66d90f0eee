"""Linearised statistics of a fit: standard errors, and the smoothing of free fields."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from .._backend import Array, HostArray
from .._objectives import Linearisation, Objective, Point, ProblemObjective, linearise
from .plan import Plan, Workshop, weighted
from .weights import stiffened, term_sizes

_HARD = 1e10
"""The penalty at which an equation counts as exact."""


class Sample(NamedTuple):
    """The rows of one misfit."""

    gram_root: Array
    """Any R with RᵀR = the Gram matrix of those rows."""
    rows: int
    squares: float
    is_known: bool
    """Whether its weight already makes the noise of a row 1."""


def _leverage(model: Linearisation, upper: Array, rows: Array) -> float:
    """trace(rows·G⁻¹·rowsᵀ): how many degrees of freedom these rows use up."""
    solved = model.backend.solve_triangular(upper, rows.T, transposed=True)
    return float((solved * solved).sum())


def standard_errors(
    objective: Objective, point: Point, samples: Sequence[Sample], indices: Sequence[int], share: float = 1.0
) -> HostArray:
    """The spread of these entries of θ under the noise of the samples; inf where they don't fix it.

    The variance of an entry that the data determine has a limit as the damping vanishes. That
    of any other grows without bound.
    """
    backend = objective.backend
    model = linearise(objective, point, precise=True, square=True)
    picks = backend.asarray(np.eye(objective.layout.size)[:, indices])
    loose, tight = (model.normal.factor(mu * share * model.units) for mu in (1e-8, 1e-9))
    responses = backend.cholesky_solve(tight, picks)
    growth = (responses * picks).sum(axis=0) / (backend.cholesky_solve(loose, picks) * picks).sum(axis=0)
    variances = np.zeros(len(indices))
    for sample in samples:
        freedom = sample.rows - _leverage(model, tight, sample.gram_root)
        noise = 1.0 if sample.is_known else sample.squares / freedom if freedom > 0.01 else np.inf
        variances += noise * backend.to_host((backend.matmul(sample.gram_root, responses) ** 2).sum(axis=0))
    return np.where(backend.to_host(growth) > 4, np.inf, np.sqrt(np.nan_to_num(variances, nan=np.inf, posinf=np.inf)))


def _samples(workshop: Workshop, plan: Plan, objective: ProblemObjective, point: Point) -> list[Sample]:
    statement, samples = workshop.statement, []
    for term in statement.misfits:
        piece = objective.pieces[term]
        alone = ProblemObjective([piece], objective.context, point.theta, objective.team).weighted(
            [plan.weights[term]], [None], []
        )
        own = alone.evaluate(point.theta)
        root = linearise(alone, own, precise=True, square=True).normal.triangle
        samples.append(Sample(root, piece.rows, 2 * own.energy, statement.terms[term].weight is not None))
    return samples


def parameter_errors(workshop: Workshop, plan: Plan, theta: HostArray, indices: Sequence[int]) -> HostArray:
    statement = workshop.statement
    plan = stiffened(statement, plan, _HARD / plan.penalty)
    objective = weighted(workshop.objective(plan, theta), plan)
    point = objective.evaluate(objective.theta0)
    sizes = term_sizes(objective, point)
    share = sqrt(sizes[statement.soft].sum() / sizes.sum()) or 1.0
    errors = standard_errors(objective, point, _samples(workshop, plan, objective, point), indices, share)
    return np.where(np.isin(indices, plan.layout.logarithms), errors * np.exp(np.minimum(theta[indices], 700)), errors)


def smoothed(workshop: Workshop, plan: Plan, objective: ProblemObjective, point: Point) -> tuple[float, ...]:
    """The ridge on each free field that the data's evidence favours (MacKay, 1992).

    With γ the number of its weights that the data determine, that is noise²·γ/‖θ‖².
    """
    backend, statement = workshop.backend, workshop.statement
    model = linearise(objective, point, precise=True, square=True)
    upper = model.normal.factor(1e-9 / sqrt(plan.penalty) * model.units)
    samples = _samples(workshop, plan, objective, point)
    freedom = sum(sample.rows - _leverage(model, upper, sample.gram_root) for sample in samples)
    noise = sum(sample.squares for sample in samples) / max(freedom, 1.0)
    ridges = list(plan.ridges)
    for field in statement.free_fields:
        index = statement.index[field]
        span = plan.layout.spans[index]
        prior = sqrt(ridges[index]) * backend.xp.eye(plan.layout.size)[span]
        determined = max(len(prior) - _leverage(model, upper, prior), 1.0)
        ridges[index] = noise * determined / max(backend.norm(point.theta[span]) ** 2, 1e-6)
    return workshop.team.agree(tuple(ridges))
