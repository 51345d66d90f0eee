"""The linearised fit as a Gaussian model, whose prior and noise are those that make the data most probable.

What is fitted is κ = (present levels) + L·z, with z standard normal. A field's level and a parameter are as good as
free. The evidence is the probability of the data, with z integrated out (MacKay, 1992).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import minimize

from .._backend import EPS, HOST, HostArray
from .._deadline import check_deadline
from .._models import Approximation
from .._work import work_of
from .prior import Kernel, covariance_root
from .sensitivities import LinearisedTerm

_USUAL_LENGTH, _USUAL_SMOOTHNESS = 0.3, 8.0
"""The logarithms of a length and of a smoothness have normal priors about those of these, with a deviation of 1."""
_LONGEST, _ROUGHEST, _SMOOTHEST = 2.0, 1.5, 50.0
"""Beyond these a kernel hardly changes, or no polynomial resolves it."""
_RANGE = 12.0
"""The logarithm of a size is sought within this distance of that at which the prior would explain all the misfit."""
_WIDE = 1e3
"""A level's prior is so many times as wide as would explain all the misfit."""
_LEAST_STRENGTH = 1e-4
"""A combination of levels to which the terms respond so much less than to the others counts as undetermined."""
_SLACK = 100
"""An undetermined combination is shown at so many times the usual size, which exceeds any standard error."""
_HELD = 1e-6
"""A condition has this share of the spread that the prior would give it as its noise."""
_TEMPERING = 0.1
"""The noise is at least this share of the present misfit, as a linearisation can't be trusted further."""
_LEAST_NOISE = 1e-9
"""It is at least this share of the states' variation, as they are solved no better."""
_SEARCH = {"eps": 1e-4, "ftol": 1e-4, "maxiter": 50}
"""The differences are wide enough for the rounding of the conditions' rows, and no smaller gain in evidence matters."""


class Posterior(NamedTuple):
    step: HostArray
    """From the present κ to the mean."""
    root: HostArray
    """Its product with its transpose is the covariance."""
    slack: HostArray
    """The undetermined combinations of levels, one to a column, of a size that shows beside the `root`."""
    noises: HostArray
    """That of each misfit's rows."""
    hyperparameters: HostArray
    determined: list[float]
    """For each fitted unknown, the number of combinations of its modes that the data determine."""
    beyond: list[float]
    """For each, the share of the prior's variance that lies beyond its degrees."""
    spreads: list[float]
    """For each condition, the variation that the usual prior would give it."""
    work: float


def _absorbed(upper: HostArray, rows: HostArray) -> HostArray:
    """Return the R of some rows beneath a triangle."""
    return HOST.to_host(HOST.absorb(HOST.asarray(upper), HOST.asarray(rows.T)))


def _triangle(rows: HostArray) -> HostArray:
    """Return the R of these rows [M, r] beneath the prior's [I, 0]."""
    prior = np.eye(rows.shape[1], order="F")
    prior[-1, -1] = 0.0
    return _absorbed(prior, rows)


class _NegativeLogDensity(NamedTuple):
    """Its two parts, for rows r whose covariance is C."""

    occam: float
    """½·log det C, which charges a prior for its breadth."""
    misfit: float
    """½·rᵀC⁻¹r."""


def _negative_log_density(rows: HostArray) -> _NegativeLogDensity:
    """Return that of some rows [M, r] whose noise is 1."""
    matrix, values = rows[:, :-1], rows[:, -1]
    if len(rows) < matrix.shape[1]:  # then their covariance C is the smaller matrix
        upper = _absorbed(np.eye(len(rows), order="F"), matrix.T)
        whitened = solve_triangular(upper, values, trans="T", check_finite=False)
        return _NegativeLogDensity(float(np.log(abs(upper.diagonal())).sum()), float(whitened @ whitened / 2))
    diagonal = abs(_triangle(rows).diagonal())
    return _NegativeLogDensity(float(np.log(diagonal[:-1]).sum()), float(diagonal[-1] ** 2 / 2))


class _Levels(NamedTuple):
    """Combinations of the levels, one to a column."""

    determined: HostArray
    """Those that the terms determine, as columns of L."""
    slack: HostArray
    """The others."""


class GaussianModel:
    """Its hyperparameters are logarithms: each field's size, smoothness and lengths, and then each misfit's noise."""

    def __init__(
        self,
        fitted: Approximation,
        misfits: Sequence[LinearisedTerm],
        conditions: Sequence[LinearisedTerm],
        known: Sequence[float | None],
    ) -> None:
        """A misfit's noise is `known` if it has a weight of the user's."""
        self._spans = fitted.layout.spans
        self._meshes = {index: model.mesh for index, model in fitted.layout.meshed.items()}
        self._misfits = misfits
        self._conditions = conditions
        self._known = known
        self._firsts = [span.start for span in self._spans]
        self._variation = fitted.theta.copy()
        self._variation[self._firsts] = 0.0

    def _offsets(self, rows: LinearisedTerm) -> HostArray:
        """Return what the rows would be if each field were at its level."""
        return np.asarray(rows.values - rows.matrix @ self._variation)

    @cached_property
    def _data(self) -> HostArray:
        """The misfits' matrices, each over the size of what it has to explain."""
        sizes = [max(float(np.linalg.norm(self._offsets(rows))), _LEAST_NOISE * rows.size) for rows in self._misfits]
        return np.vstack([rows.matrix / (size or 1.0) for rows, size in zip(self._misfits, sizes, strict=True)])

    @cached_property
    def _usual_roots(self) -> list[HostArray]:
        """Each unknown's block of L for the usual kernel, at a size of 1."""
        roots = [np.ones((1, 1))] * len(self._spans)
        for index, mesh in self._meshes.items():
            roots[index] = covariance_root(mesh, Kernel(_USUAL_SMOOTHNESS, np.full(mesh.dimension, _USUAL_LENGTH)))
        return roots

    @cached_property
    def _usual_sizes(self) -> HostArray:
        """The size at which each unknown's prior would explain all the misfit."""
        pairs = zip(self._spans, self._usual_roots, strict=True)
        effects = [np.linalg.norm(self._data[:, span] @ root) for span, root in pairs]
        return np.asarray(1 / np.where(effects, effects, 1.0))

    @cached_property
    def _spreads(self) -> list[float]:
        """Those that the usual prior gives the conditions."""
        usual = block_diag(*(size * root for size, root in zip(self._usual_sizes, self._usual_roots, strict=True)))
        return [float(np.linalg.norm(rows.matrix @ usual)) or 1.0 for rows in self._conditions]

    @cached_property
    def _levels(self) -> _Levels:
        levels = np.eye(len(self._variation))[:, self._firsts] * self._usual_sizes
        conditions = [rows.matrix / spread for rows, spread in zip(self._conditions, self._spreads, strict=True)]
        responses = np.vstack([self._data @ levels, *(matrix @ levels for matrix in conditions)])
        squares, combinations = np.linalg.eigh(responses.T @ responses)
        is_seen = squares > _LEAST_STRENGTH**2
        determined = levels @ combinations[:, is_seen] * (_WIDE / np.sqrt(squares[is_seen]))
        return _Levels(determined, _SLACK * levels @ combinations[:, ~is_seen])

    @cached_property
    def _held(self) -> HostArray:
        """The conditions' rows [matrix, offsets], over their noise. That is no less than the degrees must leave."""
        found = [np.empty((0, len(self._variation) + 1))]
        for rows, spread in zip(self._conditions, self._spreads, strict=True):
            directions, strengths, _ = np.linalg.svd(rows.matrix, full_matrices=False)
            seen = directions[:, strengths > _HELD * strengths[0]].T
            left = float(np.linalg.norm(rows.values - seen.T @ (seen @ rows.values)))
            found.append(seen @ np.column_stack([rows.matrix, self._offsets(rows)]) / max(_HELD * spread, left))
        return np.vstack(found)

    @cached_property
    def _ranges(self) -> HostArray:
        """The least, the usual and the greatest value of each hyperparameter, one to a column."""
        found = []
        for index, mesh in self._meshes.items():
            found.append(np.log(self._usual_sizes[index]) + np.array([-_RANGE, 0.0, _RANGE]))
            found.append(np.log([_ROUGHEST, _USUAL_SMOOTHNESS, _SMOOTHEST]))
            found += [np.log([1 / degree, _USUAL_LENGTH, _LONGEST]) for degree in mesh.degrees[0]]
        for rows, known in zip(self._misfits, self._known, strict=True):
            present, offsets = (float(np.linalg.norm(values)) for values in (rows.values, self._offsets(rows)))
            per_row = np.array([_TEMPERING * present, present, 2 * max(present, offsets)]) / rows.points**0.5
            least = max(per_row[0], _LEAST_NOISE * rows.size / rows.points**0.5, known or 0.0) or EPS
            found.append(np.log(np.full(3, least) if known else np.maximum(per_row, least)))
        return np.transpose(found)

    def _parts(self, hyperparameters: HostArray) -> tuple[dict[int, tuple[float, Kernel]], HostArray]:
        """Return each field's size and kernel, and the noises."""
        ends = np.cumsum([2 + mesh.dimension for mesh in self._meshes.values()])
        *of_fields, noises = np.split(np.exp(hyperparameters), ends)
        priors = [(float(one[0]), Kernel(float(one[1]), one[2:])) for one in of_fields]
        return dict(zip(self._meshes, priors, strict=True)), noises

    def _roots(self, hyperparameters: HostArray) -> dict[int, HostArray]:
        """Return each field's block of L. It leaves the level alone."""
        roots = {}
        for index, (size, kernel) in self._parts(hyperparameters)[0].items():
            roots[index] = size * covariance_root(self._meshes[index], kernel)
            roots[index][0] = 0.0
        return roots

    def _times_root(self, matrix: HostArray, roots: dict[int, HostArray]) -> HostArray:
        blocks = [matrix[:, self._spans[index]] @ root for index, root in roots.items()]
        return np.hstack([*blocks, matrix @ self._levels.determined])

    def _whitened(self, hyperparameters: HostArray) -> HostArray:
        """Return the conditions' rows and then the misfits', as [matrix·L, offsets] over their noise."""
        pairs = zip(self._misfits, self._parts(hyperparameters)[1], strict=True)
        rows = np.vstack([self._held, *(np.column_stack([one.matrix, self._offsets(one)]) / its for one, its in pairs)])
        return np.column_stack([self._times_root(rows[:, :-1], self._roots(hyperparameters)), rows[:, -1]])

    def _cost(self, hyperparameters: HostArray) -> float:
        """Return −log of the hyperparameters' posterior.

        The prior of a size is flat in the size itself, not in its logarithm. Otherwise data that don't rule out a
        constant would give a size of zero, and an error band to match. A prior loses if the conditions are too rough
        for it, but gains nothing where they are smoother: a conductivity is often level along a wall, and not inside.
        """
        check_deadline()
        rows, (of_fields, noises) = self._whitened(hyperparameters), self._parts(hyperparameters)
        cost = sum(_negative_log_density(rows)) + float(np.log(noises) @ [one.points for one in self._misfits])
        if len(self._held):
            cost -= _negative_log_density(rows[: len(self._held)]).occam
        for size, (smoothness, lengths) in of_fields.values():
            deviations = np.log([smoothness / _USUAL_SMOOTHNESS, *(lengths / _USUAL_LENGTH)])
            cost += deviations @ deviations / 2 - np.log(size)
        return cost

    def posterior(self, earlier: HostArray | None) -> Posterior:
        """The search starts from the `earlier` hyperparameters, unless the usual ones are better."""
        least, usual, greatest = self._ranges
        starts = [usual] if earlier is None else [np.clip(earlier, least, greatest), usual]
        best = minimize(
            self._cost,
            min(starts, key=self._cost),
            method="SLSQP",
            bounds=np.column_stack([least, greatest]),
            options=_SEARCH,
        )
        rows, (of_fields, noises) = self._whitened(best.x), self._parts(best.x)
        upper, roots = _triangle(rows), self._roots(best.x)
        prior_root = self._times_root(np.eye(len(self._variation)), roots)
        inverse = solve_triangular(upper[:-1, :-1], np.eye(len(upper) - 1), check_finite=False)
        root = prior_root @ inverse

        of_data = rows[len(self._held) :, :-1]
        leverages = np.sum(of_data * (of_data @ inverse @ inverse.T), axis=0)
        by_field = np.split(leverages, np.cumsum([len(block) for block in roots.values()]))
        determined, beyond = [0.0] * len(self._spans), [0.0] * len(self._spans)
        for place, (index, (_, kernel)) in enumerate(of_fields.items()):
            determined[index] = float(by_field[place].sum())
            beyond[index] = 1 - float(np.sum(covariance_root(self._meshes[index], kernel) ** 2))
        return Posterior(
            step=-root @ upper[:-1, -1] - self._variation,
            root=root,
            slack=self._levels.slack,
            noises=noises,
            hyperparameters=best.x,
            determined=determined,
            beyond=beyond,
            spreads=self._spreads,
            work=best.nfev * work_of(entries=rows.size, flops=4 * rows.size * rows.shape[1]),
        )
