"""Poisson's equation on even grids of cells, for measuring how a step scales."""

from contextlib import contextmanager, suppress
from itertools import product
from unittest import mock

import numpy as np

import engd_np as engd
from engd_np._cells.boxes import divided, mesh_of
from engd_np._cells.survey import Surveyor
from engd_np._core import Loop


class _CountedError(Exception):
    """It ends a solve whose step has been counted."""


@contextmanager
def starting_on_grid(across, along, degree=12):
    """Make every solve on the unit square start on so many cells."""
    cuts = {axis: np.linspace(0, 1, count + 1)[1:-1].tolist() for axis, count in enumerate((across, along))}
    cells = list(product(divided(((0, 1), (0, 1)), cuts), [(degree, degree)]))
    with mock.patch.object(Surveyor, "first_mesh", lambda self, _: mesh_of(self._domain, cells)):
        yield


def counts_of_a_step(counts, side, degree=12):
    """Return by how much `counts()` rises in the second iteration for Bratu's equation on side² cells, on CuPy."""
    square = engd.Box(x=(0, 1), y=(0, 1))
    u = engd.Field(square)
    equation = engd.laplacian(u, *square.coordinates) + 6.5 * np.exp(u)
    problem = engd.Problem(engd.Residual(equation, square), engd.Residual(u, square.boundary))
    marks = []
    advance = Loop.advance

    def counted(*arguments, **options):
        before = counts()
        status = advance(*arguments, **options)
        marks.append(np.subtract(counts(), before))
        if len(marks) == 2:
            raise _CountedError
        return status

    with starting_on_grid(side, side, degree), mock.patch.object(Loop, "advance", counted), suppress(_CountedError):
        engd.solve(problem, backend="cupy")
    return marks[1]
