"""What is left of the scaled rows of an objective on cells, each weighted by how much its cell matters."""

from math import sqrt

import numpy as np

from .._discretisation import ProblemPoint, Statement


def imbalance(statement: Statement, point: ProblemPoint, seams_only: bool = False) -> list[float]:
    """For each term: of its own rows, and of the seams of the fields that it is the first to govern."""
    cells, found = point.objective.cells, [0.0] * len(statement.terms)
    own = [(term, term, cells.scales.importance_at(term)) for term in ([] if seams_only else statement.must_hold)]
    seams = [(piece, seam.term, seam.importance) for piece, seam in enumerate(cells.seams, len(statement.terms))]
    for piece, term, importance in own + seams:
        squares = point.objective.pieces[piece].rule.mean @ (importance * point.term_values(piece)) ** 2
        found[term] += float(np.nan_to_num(squares, nan=np.inf)) / cells.unit
    return list(map(sqrt, found))
