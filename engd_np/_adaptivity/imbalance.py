"""What is left of the scaled rows of an objective on cells."""

from collections import defaultdict
from math import sqrt

import numpy as np

from .._backend import HostArray
from .._discretisation import ProblemPoint, Statement
from .._geometry import Mesh


class Imbalance:
    def __init__(self, statement: Statement, point: ProblemPoint, seams_only: bool = False) -> None:
        cells, scales = point.objective.cells, point.objective.cells.scales
        own = [(term, term, scales.cells_of(term)) for term in ([] if seams_only else statement.must_hold)]
        seams = [(piece, seam.term, seam.cells) for piece, seam in enumerate(cells.seams, len(statement.terms))]
        self._by_mesh = {model.mesh: np.zeros(len(model.mesh)) for model in scales.models.values()}
        by_term: dict[int, float] = defaultdict(float)
        for piece, term, places in own + seams:
            squares = point.objective.pieces[piece].rule.mean * point.term_values(piece) ** 2 / cells.unit
            importance = 1.0 if (given := point.objective.pieces[piece].importance) is None else given
            by_term[term] += float(np.nan_to_num((importance**2 * squares).sum(), nan=np.inf))
            for mesh, at in places:
                self._by_mesh[mesh] += np.bincount(at, squares, len(mesh))
        self.by_term = {term: sqrt(total) for term, total in by_term.items()}
        """Each row counts by its cell's importance. A seam counts for the first term that governs its field."""

    def by_cell(self, mesh: Mesh) -> HostArray:
        return np.sqrt(self._by_mesh[mesh])
