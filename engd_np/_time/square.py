"""The square Jacobian of a window of ordinary equations, whose blocks each tie one equation to one field."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from .._backend import HostArray, Indices

_MOST_DENSE_ROWS = 300
"""Up to so many rows, a dense LU is the faster."""
_DENSE_SHARE = 0.25
"""It is the faster too if more than this share of the blocks is filled."""

lapack: Any = scipy.linalg.lapack


def factored(blocks: HostArray, rows: Indices, columns: Indices, count: int) -> Callable[[HostArray], HostArray]:
    """Return the solver for so many equations, with their `rows` in order. It gives NaN if they are singular."""
    nodes = blocks.shape[1]
    if count * nodes <= _MOST_DENSE_ROWS or len(blocks) > _DENSE_SHARE * count**2:
        transposed = np.zeros((count, nodes, count, nodes))  # LAPACK's layout
        transposed[columns, :, rows] = blocks.mT
        factor, pivots, _ = lapack.dgetrf(transposed.reshape(count * nodes, -1).T, overwrite_a=True)
        return lambda right: lapack.dgetrs(factor, pivots, right)[0]
    from scipy.sparse import bsr_array
    from scipy.sparse.linalg import splu

    sparse = bsr_array((blocks, columns, rows.searchsorted(np.arange(count + 1))), shape=(count * nodes,) * 2)
    try:
        solve: Callable[[HostArray], HostArray] = splu(sparse.tocsc()).solve
    except RuntimeError:
        return lambda right: right * np.nan
    return solve
