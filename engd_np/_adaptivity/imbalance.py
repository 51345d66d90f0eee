"""What is left of the scaled rows of an objective on cells."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._discretisation import ProblemObjective, ProblemPoint
from .._geometry import Mesh


class ResidualNorms(NamedTuple):
    by_term: dict[int, float]
    """Each row counts by its cell's importance. A seam counts for the first term that governs its field."""
    by_cell: dict[Mesh, HostArray]


def residual_norms(point: ProblemPoint, terms: Sequence[int]) -> ResidualNorms:
    """Of these terms, and of the seams."""
    pieces, unit = point.objective.pieces, point.objective.cells.unit
    return norms_of(point.objective, lambda at: pieces[at].rule.mean * point.term_values(at) ** 2 / unit, terms)


def norms_of(
    objective: ProblemObjective, squares_of: Callable[[int], HostArray], terms: Sequence[int]
) -> ResidualNorms:
    """The same, from the squares of each piece's rows."""
    cells, pieces = objective.cells, objective.pieces
    own = [(term, term, cells.scales.cells_of(term)) for term in terms]
    seams = [(piece, seam.term, seam.cells) for piece, seam in enumerate(cells.seams, len(cells.pieces))]
    by_cell = {model.mesh: np.zeros(len(model.mesh)) for model in cells.scales.models.values()}
    by_term: dict[int, float] = defaultdict(float)
    for piece, term, places in own + seams:
        squares = squares_of(piece)
        importance = 1.0 if (given := pieces[piece].importance) is None else given
        by_term[term] += float(np.nan_to_num((importance**2 * squares).sum(), nan=np.inf))
        for mesh, at in places:
            by_cell[mesh] += np.bincount(at, squares, len(mesh))
    return ResidualNorms(
        {term: sqrt(total) for term, total in by_term.items()}, {mesh: np.sqrt(own) for mesh, own in by_cell.items()}
    )
