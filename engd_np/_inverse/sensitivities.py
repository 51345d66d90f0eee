"""How the states, and through them the misfits, respond to what is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._assembly.assembler import Assembler, context_of
from .._assembly.start import first_discretisation
from .._assembly.terms import PlacedTerm, ProblemPoint, problem_objective
from .._backend import SERIAL, Array, Backend, HostArray
from .._cells.responses import Responses
from .._linalg import assemble
from .._models import Approximation
from .._sparse.form import Sparse
from .._sparse.matrix import TiledMatrix
from .._sparse.pattern import Pattern
from .._work import work_of
from .inversion import Inversion

_DENSITY = 2.0
"""A condition is judged on so many times the points that its polynomials need."""
_COPIES, _PASSES = 3, 10
"""The sources of all fitted entries are held so many times at once, and are gone through about so often."""


class LinearisedTerm(NamedTuple):
    """One term to first order, as `values + matrix·change`, whose norm is a root mean square. Many are compressed."""

    matrix: HostArray
    values: HostArray
    points: int
    size: float
    """That of the states' variation, as this term sees it."""


class MisfitSensitivities(NamedTuple):
    directions: HostArray
    """The change of the iterate's whole θ with each entry that is fitted, one to a column."""
    misfits: list[LinearisedTerm]
    conditions: list[LinearisedTerm]
    work: float


def _point(
    inversion: Inversion,
    iterate: Approximation,
    pieces: Sequence[PlacedTerm],
    backend: Backend,
    weights: Sequence[float] = (),
) -> ProblemPoint:
    context = context_of(inversion.statement.index, iterate.models, backend)
    objective = problem_objective(pieces, context, backend.asarray(iterate.theta), SERIAL).weighted(weights)
    return objective.evaluate(objective.theta0)


def point_of(inversion: Inversion, iterate: Approximation, term: int, backend: Backend) -> ProblemPoint:
    """Return a misfit or a condition at an iterate."""
    statement = inversion.statement
    rule = Assembler(statement, backend).cell_rule(first_discretisation(statement, iterate), term, _DENSITY).rule
    return _point(inversion, iterate, [PlacedTerm(inversion.programs[term], rule, is_energy=False)], backend)


def _sources(inversion: Inversion, point: ProblemPoint, rows: int) -> Array:
    """Return the derivatives of the forward problem's rows in what is fitted. Those of the interfaces are zero."""
    backend, models = point.objective.backend, point.objective.layout.models
    parts = []
    for index in inversion.fitted:
        part, first = backend.xp.zeros((models[index].size, rows)), 0
        for block in point.blocks():
            block.fill(part[:, first : first + block.count], index, slice(0, len(part)), backend)
            first += block.count
        parts.append(part)
    return backend.xp.concatenate(parts).T


def _directions(inversion: Inversion, iterate: Approximation, backend: Backend) -> tuple[HostArray, float]:
    """The forward rows r(u, κ) = 0 give du/dκ = −A⁺·∂r/∂κ, for all of κ on one factorisation."""
    whole, forward = inversion.statement, inversion.forward(iterate)
    places, columns = [whole.index[unknown] for unknown in forward.unknowns], inversion.columns(iterate)
    states = Approximation.of(iterate.parts[index] for index in places)
    objective = Assembler(forward, backend).objective(first_discretisation(forward, states))
    backend.require(_COPIES * objective.rows * len(columns), "the sensitivities of this fit", "give a larger tol")
    all_tiles = Sparse(objective, objective.evaluate(objective.theta0)).placed_tiles()
    responses = Responses(TiledMatrix(Pattern(objective.layout, all_tiles, backend), all_tiles))

    programs = dict(zip(whole.names, inversion.programs, strict=True))
    terms = zip(forward.names, objective.pieces, strict=False)
    pieces = [piece._replace(program=programs[name]) for name, piece in terms]
    point = _point(inversion, iterate, pieces, backend, objective.weights[: len(pieces)])
    changes = backend.to_host(responses.solved(_sources(inversion, point, objective.rows)))

    directions = np.zeros((len(iterate.theta), len(columns)))
    directions[columns] = np.eye(len(columns))
    for index, span in zip(places, states.layout.spans, strict=True):
        directions[iterate.layout.spans[index]] = changes[span]
    return directions, work_of(entries=_PASSES * objective.rows * len(columns), flops=objective.flops)


def _rows(inversion: Inversion, iterate: Approximation, directions: HostArray, point: ProblemPoint) -> LinearisedTerm:
    objective, backend = point.objective, point.objective.backend
    states = iterate.theta.copy()
    states[inversion.columns(iterate)] = 0.0
    kept, squares = np.empty((0, directions.shape[1] + 1)), 0.0
    for block in point.blocks():
        matrix = backend.to_host(assemble([block], objective.layout, backend)).T
        squares += float(np.sum((matrix @ states) ** 2))
        kept = np.vstack([kept, np.column_stack([matrix @ directions, backend.to_host(block.residual)])])
        if len(kept) > kept.shape[1]:
            kept = np.asarray(np.linalg.qr(kept, mode="r"))
    return LinearisedTerm(kept[:, :-1], kept[:, -1], objective.rows, squares**0.5)


def sensitivities(inversion: Inversion, iterate: Approximation, backend: Backend) -> MisfitSensitivities:
    """The iterate's states must be solved."""
    directions, work = _directions(inversion, iterate, backend)
    misfits, conditions = (
        [_rows(inversion, iterate, directions, point_of(inversion, iterate, term, backend)) for term in terms]
        for terms in (inversion.statement.misfits, inversion.conditions)
    )
    return MisfitSensitivities(directions, misfits, conditions, work)
