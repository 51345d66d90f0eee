"""The errors of modes, from the same search with higher degrees. They also show which eigenvalues are repeated."""

from math import hypot
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity import meshes_of
from .._backend import EPS, HostArray
from .._checks import MisstatedError
from .._drivers import Found, Pencil, Search, Spectrum, vectors_of
from .._models import lifted, raised
from .._settings import Estimation, Modes, Verdict
from .comparison import Approximation


class Mode(NamedTuple):
    value: complex
    fields: Approximation


class Checked(NamedTuple):
    mode: Mode
    reference: Mode
    level_error: float
    """Relative to the eigenvalue, or near zero to its distance from the shift, which lies in a gap."""
    is_in_turn: bool
    """Whether the reference has no more modes before it."""


def _lifted(vector: Any, pencil: Pencil, richer: Pencil) -> Any:
    (theta,), spans = pencil.columns.split(vector), pencil.chosen.layout.spans
    triples = zip(spans, pencil.models, richer.models, strict=True)
    return richer.columns.joined(
        np.concatenate([lifted(theta[span], old.mesh, new.mesh) for span, old, new in triples])
    )


def _orthonormal(pencil: Pencil, spectrum: Spectrum, blurs: HostArray) -> list[Any]:
    """Within each repeated eigenvalue.

    A mode's product with one fixed, lopsided function is positive. That settles its sign, or its phase, even where
    its largest values are equal and opposite.
    """
    tilt = pencil.tilt()
    values, vectors = spectrum.values, vectors_of(pencil, spectrum)[:, : len(blurs)]
    vectors, samples = vectors.T.copy(), pencil.samples(vectors).T.copy()
    for index, blur in enumerate(blurs):
        for other in np.flatnonzero(abs(values[:index] - values[index]) <= blur):
            share = np.vdot(samples[other], samples[index])
            vectors[index], samples[index] = (own[index] - share * own[other] for own in (vectors, samples))
        product = tilt @ samples[index] or 1.0
        factor = abs(product) / product / np.linalg.norm(samples[index])
        vectors[index], samples[index] = factor * vectors[index], factor * samples[index]
    return list(vectors)


def _gain(richer: Pencil, *modes: tuple[complex, Any]) -> float:
    """As for a step: at a singularity, it mends only that share of the error which it removes of the residual."""
    weights = richer.objective.backend.to_host(richer.objective.evaluate(richer.objective.theta0).importance())
    old, new = (richer.residual(own, (value - richer.shift) * richer.source(own)) for value, own in modes)
    removed, left = (float(np.linalg.norm(weights * own)) for own in (old - new, new))
    return min(hypot(removed, left) / removed, Estimation.most_gain) if removed else 1.0


def as_found(found: Found, count: int) -> list[Mode]:
    """Return the modes with their norms of 1, and with no check."""
    pencil, values = found.pencil, found.spectrum.values[:count]
    blurs = Verdict.accurate * np.maximum(abs(values), abs(values - pencil.shift))
    return [
        Mode(value, Approximation(tuple(pencil.models), pencil.columns.split(vector)[0]))
        for value, vector in zip(values, _orthonormal(pencil, found.spectrum, blurs), strict=True)
    ]


def checked(search: Search, found: Found) -> list[Checked]:
    from scipy.optimize import linear_sum_assignment

    pencil, spectrum, count = found.pencil, found.spectrum, search.count
    meshes = {key: raised(own, Estimation.degrees) for key, own in meshes_of(pencil.statement, pencil.chosen).items()}
    richer, start = search.moved(pencil, spectrum, pencil.shift, meshes)
    better, values = search.thoroughly(richer, start, found.error), spectrum.values[:count]
    _, matches = linear_sum_assignment(abs(values[:, None] - better.values) ** 2)
    sizes = np.maximum(abs(values), abs(values - pencil.shift))
    worst = max(float((abs(values - better.values[matches]) / sizes).max()), Modes.least_tol)
    blurs = min(Modes.repeated * worst, Verdict.accurate) * sizes
    if len(search.problem.level) == 1 and (abs(values.imag) > Modes.beyond_error * worst * sizes).any():
        raise MisstatedError(
            f"eigenmodes: the eigenvalue {values[abs(values.imag / sizes).argmax()]:.6g} is complex; "
            "write Parameter(0j) for the level, and give the fields dtype=complex"
        )
    samples, skipped = richer.samples(better.vectors), np.delete(better.values, matches)
    result = []
    for index, vector in enumerate(_orthonormal(pencil, spectrum, blurs)):
        value, own = values[index], _lifted(vector, pencil, richer)
        cluster = np.union1d(np.flatnonzero(abs(better.values - value) <= blurs[index]), matches[index])
        mixture = np.linalg.lstsq(samples[:, cluster], richer.samples(own[:, None])[:, 0])[0]
        closest = better.vectors[:, cluster] @ mixture / np.linalg.norm(samples[:, cluster] @ mixture)
        closest, truer = closest.real if pencil.dtype is float else closest, better.values[matches[index]]
        gain = _gain(richer, (value, own), (truer, closest))
        (theta,), (reference,) = pencil.columns.split(vector), richer.columns.split(own + gain * (closest - own))
        result.append(
            Checked(
                Mode(value, Approximation(tuple(pencil.models), theta)),
                Mode(value + gain * (truer - value), Approximation(tuple(richer.models), reference)),
                max(gain * abs(truer - value) / sizes[index], EPS),
                not (abs(skipped - search.near) < abs(truer - search.near) - blurs[index]).any(),
            )
        )
    return result
