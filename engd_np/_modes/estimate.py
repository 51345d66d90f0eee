"""The errors of modes, from the same search with higher degrees. They also show which eigenvalues are repeated."""

from typing import Any, NamedTuple

import numpy as np

from .._backend import EPS, FORMULA_ROUNDING, HostArray
from .._cells.correction import gain_of_step
from .._cells.transfer import enriched, meshes_of, on_meshes
from .._checks import MisstatedError
from .._evidence.verdict import ACCURATE
from .._models import Approximation
from .pencil import Pencil
from .search import Found, Search
from .spectrum import Spectrum, vectors_of

_REPEATED = 3000
"""Eigenvalues within so many times their errors count as one, as their modes mix too much to be told apart."""
_BEYOND_ERROR = 30
"""An imaginary part of so many times an eigenvalue's error is its own."""


class Mode(NamedTuple):
    value: complex
    fields: Approximation


class Checked(NamedTuple):
    mode: Mode
    reference: Mode
    level_error: float
    """It is relative to the eigenvalue, or near zero to its distance from the shift, which lies in a gap."""
    is_in_turn: bool
    """Whether the reference has no more modes before it."""


def _orthonormal(pencil: Pencil, spectrum: Spectrum, blurs: HostArray) -> list[Any]:
    """Return the vectors, orthonormal within each repeated eigenvalue.

    A mode's product with one fixed, lopsided function is positive. That settles its sign, or its phase, even where
    its largest values are equal and opposite.
    """
    tilt = pencil.tilt()
    columns = vectors_of(pencil, spectrum)[:, : len(blurs)]
    vectors, samples = columns.T.copy(), pencil.samples(columns).T.copy()
    for index, blur in enumerate(blurs):
        for other in np.flatnonzero(abs(spectrum.values[:index] - spectrum.values[index]) <= blur):
            share = np.vdot(samples[other], samples[index])
            vectors[index] -= share * vectors[other]
            samples[index] -= share * samples[other]
        product = tilt @ samples[index] or 1.0
        factor = abs(product) / product / np.linalg.norm(samples[index])
        vectors[index] *= factor
        samples[index] *= factor
    return list(vectors)


def _gain(richer: Pencil, *modes: tuple[complex, Any]) -> float:
    """Return the factor on the change from the first mode to the second, as for any correction."""
    weights = richer.objective.backend.to_host(richer.objective.evaluate(richer.objective.theta0).importance())
    old, new = (richer.residual(vector, (value - richer.shift) * richer.source(vector)) for value, vector in modes)
    removed, left = (float(np.linalg.norm(weights * rows)) for rows in (old - new, new))
    return gain_of_step(removed, left)


def as_found(found: Found, count: int) -> list[Mode]:
    """Return the modes with their norms of 1, and with no check."""
    pencil, values = found.pencil, found.spectrum.values[:count]
    blurs = ACCURATE * np.maximum(abs(values), abs(values - pencil.shift))
    return [
        Mode(value, pencil.fields(vector))
        for value, vector in zip(values, _orthonormal(pencil, found.spectrum, blurs), strict=True)
    ]


def checked(search: Search, found: Found) -> list[Checked]:
    from scipy.optimize import linear_sum_assignment

    pencil, spectrum, count = found.pencil, found.spectrum, search.count
    meshes = enriched(meshes_of(pencil.statement, pencil.zero))
    richer, start = search.moved(pencil, spectrum, pencil.shift, meshes)
    better = search.thoroughly(richer, start, found.error)

    values = spectrum.values[:count]
    _, matches = linear_sum_assignment(abs(values[:, None] - better.values) ** 2)
    sizes = np.maximum(abs(values), abs(values - pencil.shift))
    worst = max(float((abs(values - better.values[matches]) / sizes).max()), FORMULA_ROUNDING)
    blurs = min(_REPEATED * worst, ACCURATE) * sizes
    if len(search.problem.level) == 1 and (abs(values.imag) > _BEYOND_ERROR * worst * sizes).any():
        raise MisstatedError(
            f"eigenmodes: the eigenvalue {values[abs(values.imag / sizes).argmax()]:.6g} is complex; "
            "write Parameter(0j) for the level, and give the fields dtype=complex"
        )

    samples, skipped = richer.samples(better.vectors), np.delete(better.values, matches)
    result = []
    for index, vector in enumerate(_orthonormal(pencil, spectrum, blurs)):
        value, truer = values[index], better.values[matches[index]]
        lifted = richer.columns.joined(on_meshes(pencil.statement, pencil.fields(vector), meshes).theta)

        # Its reference is its projection on the richer modes of the same eigenvalue.
        cluster = np.union1d(np.flatnonzero(abs(better.values - value) <= blurs[index]), matches[index])
        amounts = np.linalg.lstsq(samples[:, cluster], richer.samples(lifted[:, None])[:, 0])[0]
        closest = better.vectors[:, cluster] @ amounts / np.linalg.norm(samples[:, cluster] @ amounts)
        if pencil.dtype is float:
            closest = closest.real
        gain = _gain(richer, (value, lifted), (truer, closest))
        result.append(
            Checked(
                mode=Mode(value, pencil.fields(vector)),
                reference=Mode(value + gain * (truer - value), richer.fields(lifted + gain * (closest - lifted))),
                level_error=max(gain * abs(truer - value) / sizes[index], EPS),
                is_in_turn=not (abs(skipped - search.near) < abs(truer - search.near) - blurs[index]).any(),
            )
        )
    return result
