"""Linearised statistics of a fit: standard errors, and the smoothing of free fields."""

from collections.abc import Sequence
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from .._backend import SERIAL, Array, HostArray
from .._discretisation import (
    Discretisation,
    Discretiser,
    ProblemPoint,
    Statement,
    problem_objective,
    soft_share,
    stiffened,
)
from .._linalg import Chunked, Sparse
from .._settings import Bounds, Statistics


class Sample(NamedTuple):
    """The rows of one misfit."""

    gram_root: Array
    """Any R with RᵀR = the Gram matrix of those rows."""
    rows: int
    squares: float
    is_known: bool
    """Whether its weight already makes the noise of a row 1."""


def noise_of(sample: Sample, factor: Any) -> float:
    """The variance of a row."""
    freedom = sample.rows - factor.leverage(sample.gram_root)
    return 1.0 if sample.is_known else sample.squares / freedom if freedom > Statistics.least_freedom else np.inf


def is_fixed(linear: Chunked | Sparse) -> Array:
    """Mark the entries of θ whose bounds are equal. They are constants, which no noise moves."""
    if bounds := linear.objective.bounds:
        return bounds[0] == bounds[1]
    return linear.backend.xp.zeros(linear.layout.size) > 0


def holding_fixed(linear: Chunked | Sparse, mu: float) -> Array:
    """Return the damping μ·D, but with one that lets no fixed entry move."""
    return linear.backend.xp.where(is_fixed(linear), Bounds.pin, mu) * linear.units


def standard_errors(
    linear: Chunked | Sparse, samples: Sequence[Sample], indices: Sequence[int], share: float = 1.0
) -> HostArray:
    """The spread of these entries of θ under the noise of the samples; inf where they don't fix it.

    The variance of an entry that the data determine has a limit as the damping vanishes. That
    of any other grows without bound.
    """
    backend = linear.backend
    picks = backend.asarray(np.arange(linear.layout.size)[:, None] == np.array(indices))
    loose, tight = (linear.factor(holding_fixed(linear, mu * share)) for mu in Statistics.dampings)
    responses = tight.inverse_times(picks)
    growth = backend.to_host((responses * picks).sum(axis=0) / (loose.inverse_times(picks) * picks).sum(axis=0))
    variances = np.zeros(len(indices))
    for sample in samples:
        variances += noise_of(sample, tight) * backend.to_host(
            (backend.matmul(sample.gram_root, responses) ** 2).sum(axis=0)
        )
    errors = np.sqrt(np.nan_to_num(variances, nan=np.inf, posinf=np.inf))
    errors = np.where(growth > Statistics.most_growth, np.inf, errors)
    return np.where(backend.to_host(is_fixed(linear))[list(indices)], 0.0, errors)


def _on_cells(statement: Statement, point: ProblemPoint, term: int) -> Sample:
    """The rows themselves, unless there are more of them than of parameters."""
    objective, piece = point.objective, point.objective.pieces[term]
    size, backend = objective.layout.size, objective.backend
    backend.require(Statistics.copies * size * min(size, piece.rows), "std", "fit fewer data")
    alone = problem_objective([piece], objective.context, point.theta, SERIAL).weighted([objective.weights[term]])
    own = alone.evaluate(point.theta)
    root = own.tangent_matrix().T if piece.rows < size else Chunked(alone, own, 0.0).triangle
    return Sample(root, piece.rows, 2 * point.energies[term], statement.terms[term].weight is not None)


def _samples(
    statement: Statement, chosen: Discretisation, point: ProblemPoint, whole: Chunked | Sparse
) -> list[Sample]:
    objective, samples = point.objective, []
    for term in statement.misfits:
        piece, linear = objective.pieces[term], whole
        if objective.is_piecewise:
            samples.append(_on_cells(statement, point, term))
            continue
        if len(objective.pieces) > 1 or any(chosen.ridges):
            alone = problem_objective([piece], objective.context, point.theta, objective.communicator)
            alone = alone.weighted([objective.weights[term]])
            linear = alone.by_qr(alone.evaluate(point.theta))
        is_known = statement.terms[term].weight is not None
        samples.append(Sample(linear.triangle, piece.rows, 2 * point.energies[term], is_known))
    return samples


def linearised(
    discretiser: Discretiser, chosen: Discretisation, theta: HostArray
) -> tuple[Chunked | Sparse, list[Sample], float]:
    """A fit whose equations are as good as exact, with its samples and their share of the rows."""
    statement = discretiser.statement
    objective = discretiser.objective(stiffened(statement, chosen, Statistics.hard_penalty / chosen.penalty), theta)
    point = objective.evaluate(objective.theta0)
    linear = objective.by_qr(point)
    return linear, _samples(statement, chosen, point, linear), soft_share(statement, point)


def parameter_errors(
    discretiser: Discretiser, chosen: Discretisation, theta: HostArray, indices: Sequence[int]
) -> HostArray:
    linear, samples, share = linearised(discretiser, chosen, theta)
    slopes = np.exp(np.where(np.isin(indices, linear.layout.logarithms), theta[indices], 0.0))
    return standard_errors(linear, samples, indices, share) * slopes


def smoothed(statement: Statement, chosen: Discretisation, point: ProblemPoint) -> tuple[float, ...]:
    """The ridge on each free field that the data's evidence favours (MacKay, 1992).

    With γ the number of its weights that the data determine, that is noise²·γ/‖θ‖².
    """
    objective, ridges = point.objective, list(chosen.ridges)
    samples = _samples(statement, chosen, point, linear := objective.by_qr(point))
    factor = linear.factor(Statistics.dampings[1] / sqrt(chosen.penalty) * linear.units)
    freedom = sum(sample.rows - factor.leverage(sample.gram_root) for sample in samples)
    noise = sum(sample.squares for sample in samples) / max(freedom, 1.0)
    for field in statement.free_fields:
        index = statement.index[field]
        span = objective.layout.spans[index]
        prior = sqrt(ridges[index]) * objective.backend.xp.eye(objective.layout.size)[span]
        determined = max(len(prior) - factor.leverage(prior), 1.0)
        ridges[index] = noise * determined / max(objective.norm(point.theta[span]) ** 2, Statistics.least_square)
    return tuple(ridges)
