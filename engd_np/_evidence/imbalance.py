"""What is left of the scaled rows of an objective on meshes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from .._assembly.terms import ProblemObjective, ProblemPoint
from .._backend import HostArray
from .._geometry import Mesh


class ResidualNorms(NamedTuple):
    by_term: dict[int, float]
    """Each row counts by its cell's importance. An interface counts for the first term that governs its field."""
    by_cell: dict[Mesh, HostArray]


def residual_norms(point: ProblemPoint, terms: Sequence[int]) -> ResidualNorms:
    """Return those of these terms, and of the interface conditions."""
    objective = point.objective

    def squares_of(piece: int) -> HostArray:
        squares: HostArray = objective.pieces[piece].rule.mean * point.term_values(piece) ** 2 / objective.cells.unit
        return squares

    return norms_of(objective, squares_of, terms)


def norms_of(
    objective: ProblemObjective, squares_of: Callable[[int], HostArray], terms: Sequence[int]
) -> ResidualNorms:
    """Return the same, from the squares of each piece's rows."""
    cells = objective.cells
    pieces = [(term, term, cells.scales.cells_of(term)) for term in terms]
    for piece, interface in enumerate(cells.interfaces, start=len(cells.pieces)):
        pieces.append((piece, interface.term, interface.cells))

    by_cell = {model.mesh: np.zeros(len(model.mesh)) for model in cells.scales.models.values()}
    by_term: dict[int, float] = defaultdict(float)
    for piece, term, places in pieces:
        squares = squares_of(piece)
        importance = objective.pieces[piece].importance
        weighted = squares if importance is None else importance**2 * squares
        by_term[term] += float(np.nan_to_num(weighted.sum(), nan=np.inf))
        for mesh, rows_cells in places:
            by_cell[mesh] += np.bincount(rows_cells, squares, len(mesh))
    return ResidualNorms(
        {term: sqrt(total) for term, total in by_term.items()},
        {mesh: np.sqrt(totals) for mesh, totals in by_cell.items()},
    )
