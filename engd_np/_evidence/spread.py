"""The statistics of a `Problem` that is fitted to data: standard errors, and the smoothing of free fields."""

from math import sqrt

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.statement import Statement
from .._assembly.terms import ProblemPoint, problem_objective
from .._assembly.weights import soft_share, stiffened
from .._backend import SERIAL, Array, HostArray
from .._linalg import Chunked, Form
from .statistics import LEAST_MU, DataRows, LinearisedFit, Spread

_HARD_PENALTY = 1e10
"""At this penalty an equation counts as exact."""
_COPIES = 4
"""So many copies of the data's rows are held while their leverage is found."""
_LEAST_SQUARE = 1e-6
"""This floor on the squared norm of a field's weights gives a level field a finite ridge."""


def _gram_root(point: ProblemPoint, term: int, whole: Form) -> Array:
    """Return an R for which RᵀR is the Gram matrix of one term's rows."""
    objective = point.objective
    piece, size = objective.pieces[term], objective.layout.size
    if len(objective.pieces) == 1 and not objective.is_piecewise and not objective.is_ridged:
        return whole.triangle

    if objective.is_piecewise:
        objective.backend.require(_COPIES * size * min(size, piece.rows), "std", "fit fewer data")
    communicator = SERIAL if objective.is_piecewise else objective.communicator
    alone = problem_objective([piece], objective.context, point.theta, communicator).weighted([objective.weights[term]])
    point = alone.evaluate(point.theta)
    if not objective.is_piecewise:
        return alone.by_qr(point).triangle
    return point.tangent_matrix().T if piece.rows < size else Chunked(alone, point, 0.0).triangle


def _data_rows(statement: Statement, point: ProblemPoint, whole: Form) -> list[DataRows]:
    return [
        DataRows(
            _gram_root(point, term, whole),
            row_count=point.objective.pieces[term].rows,
            squares=2 * point.energies[term],
            is_known=statement.terms[term].weight is not None,
        )
        for term in statement.misfits
    ]


def _prior_rows(discretisation: Discretisation, point: ProblemPoint, data: list[DataRows]) -> list[DataRows]:
    """Return the rows of each ridge. It stands for a prior, and what that leaves open belongs in an error band."""
    objective, found = point.objective, []
    variance = sum(rows.squares for rows in data) / sum(rows.row_count for rows in data)
    for ridge, span in zip(discretisation.ridges, objective.layout.spans, strict=True):
        if ridge and not objective.is_piecewise:
            root = sqrt(ridge * variance) * objective.backend.xp.eye(objective.layout.size)[span]
            found.append(DataRows(root, len(root), 0.0, is_known=True))
    return found


def _linearised(assembler: Assembler, discretisation: Discretisation) -> LinearisedFit:
    """Linearise a fit with its equations as good as exact."""
    statement = assembler.statement
    point = assembler.first_point(stiffened(statement, discretisation, _HARD_PENALTY / discretisation.penalty))
    linear = point.objective.by_qr(point)
    data = _data_rows(statement, point, linear)
    return LinearisedFit(linear, data + _prior_rows(discretisation, point, data), soft_share(statement, point))


def parameter_errors(assembler: Assembler, discretisation: Discretisation) -> dict[str, float]:
    """Return the standard error of each parameter, by its label."""
    statement = assembler.statement
    indices = [statement.index[parameter] for parameter in statement.parameters]
    spans = discretisation.approximation.layout.spans
    entries = [spans[index].start for index in indices]
    errors = _linearised(assembler, discretisation).standard_errors(entries)
    return errors_by_label(statement, discretisation.theta[entries], errors)


def errors_by_label(statement: Statement, theta: HostArray, errors: HostArray) -> dict[str, float]:
    """Turn the standard errors of the parameters' θ into those of their values."""
    return {
        statement.labels[statement.index[parameter]]: float(error * np.exp(entry) if parameter.positive else error)
        for parameter, entry, error in zip(statement.parameters, theta, errors, strict=True)
    }


def spread_of(assembler: Assembler, discretisation: Discretisation) -> Spread:
    return Spread(discretisation.approximation, *_linearised(assembler, discretisation).directions())


def evidence_ridges(statement: Statement, discretisation: Discretisation, point: ProblemPoint) -> tuple[float, ...]:
    """Return the ridge on each free field that the data's evidence favours (MacKay, 1992).

    With γ the number of its weights that the data determine, that is noise²·γ/‖θ‖².
    """
    objective = point.objective
    linear = objective.by_qr(point)
    data = _data_rows(statement, point, linear)
    factor = linear.triangular_factor(LEAST_MU / sqrt(discretisation.penalty) * linear.units)
    freedom = sum(rows.row_count - factor.leverage(rows.gram_root) for rows in data)
    variance = sum(rows.squares for rows in data) / max(freedom, 1.0)

    ridges = list(discretisation.ridges)
    for field in statement.free_fields:
        index = statement.index[field]
        span = objective.layout.spans[index]
        prior = sqrt(ridges[index]) * objective.backend.xp.eye(objective.layout.size)[span]
        determined = max(len(prior) - factor.leverage(prior), 1.0)
        ridges[index] = variance * determined / max(objective.norm(point.theta[span]) ** 2, _LEAST_SQUARE)
    return tuple(ridges)
