"""A stationary Gaussian prior for a polynomial on a box. Its kernel is a product of Matérn's, one for each axis.

Such a field is a sum of waves with independent amplitudes. The Legendre modes of a wave are spherical Bessel functions,
so the covariance of the modes has a root that needs no subtraction, however small its last entries are.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, spherical_jn

from .._backend import HostArray
from .._cells.numbering import numbering
from .._geometry import Mesh

_SPACING, _FIRST = 0.5, -10.0
"""The wavenumbers are log(1 + eᵗ) for t in these steps from this start: graded near zero, and then even."""
_WAVES_PER_DEGREE = 4
"""Waves whose wavenumber is beyond so many times the degree add next to nothing to its modes."""


class Kernel(NamedTuple):
    smoothness: float
    """Matérn's ν, which is about the number of derivatives that the field has."""
    lengths: HostArray
    """One for each axis, as a share of the box."""


@cache
def _waves(degree: int) -> tuple[HostArray, HostArray, HostArray]:
    """Return wavenumbers on [−1, 1], their weights, and the modes of their cosines and then of their sines."""
    steps, degrees = np.arange(_FIRST, _WAVES_PER_DEGREE * degree, _SPACING), np.arange(degree + 1)
    wavenumbers = np.logaddexp(0, steps)
    modes = (-1.0) ** (degrees // 2) * np.sqrt(2 * degrees + 1) * spherical_jn(degrees, wavenumbers[:, None])
    return wavenumbers, expit(steps), np.array([modes * (degrees % 2 == 0), modes * (degrees % 2 == 1)])


def _root_along_axis(degree: int, smoothness: float, length: float) -> HostArray:
    wavenumbers, weights, modes = _waves(degree)
    spectrum = weights * (1 + 2 * (length * wavenumbers) ** 2 / smoothness) ** -(smoothness + 0.5)
    amplitudes = np.sqrt(spectrum / spectrum.sum())
    return np.asarray(np.linalg.qr(np.vstack(modes * amplitudes[:, None]), mode="r")).T


def covariance_root(mesh: Mesh, kernel: Kernel) -> HostArray:
    """Return an L for which LLᵀ is the covariance of the modes, if the field's variance is 1.

    With each mode a cell has all lower ones, so the product of the axes' triangular roots needs no others.
    """
    (degrees,) = numbering(mesh).modes
    root = np.ones((degrees.shape[1],) * 2)
    for along, length in zip(degrees, kernel.lengths, strict=True):
        root *= _root_along_axis(int(along.max()), kernel.smoothness, length)[along][:, along]
    return root
