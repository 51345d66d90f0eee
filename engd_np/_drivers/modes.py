"""Several modes on one mesh, which is refined for all of them together."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity import (
    Indicators,
    Refinement,
    Surveyor,
    finer_meshes,
    halved,
    least_degrees,
    moved_to,
    norms_of,
    price,
)
from .._backend import Backend
from .._core import Status
from .._discretisation import Statement, by_domain
from .._geometry import Mesh
from .._language import Domain
from .._models import Cells, numbering
from .._settings import Cost, Meshing, Modes
from .eigenproblem import Eigenproblem
from .pencil import Pencil
from .spectrum import Spectrum, nearest


class Found(NamedTuple):
    pencil: Pencil
    spectrum: Spectrum
    error: float
    """The cells' largest indicator."""
    status: Status
    reason: str
    """Why refinement ended short of `tol`."""
    history: list[tuple[float, float]]
    """For each mesh: the energy of the modes' residuals, and the clock."""


class _Resolution(Indicators):
    """Of the modes together, each in its own size. The spare ones need few digits."""

    def __init__(self, pencil: Pencil, spectrum: Spectrum, count: int) -> None:
        super().__init__(pencil.statement, pencil.chosen)
        self._objective, self._thetas, squares = pencil.objective, [], np.zeros(pencil.objective.rows)
        scales = [model.scale for model in pencil.models]
        self.sizes = np.zeros(len(pencil.models))
        """Of each field in its scale, in the mode that has most of it."""
        for index, (value, vector) in enumerate(zip(spectrum.values, spectrum.vectors.T, strict=True)):
            sizes = np.max([self._sizes(theta, scales) for theta in pencil.thetas(vector)], axis=0)
            weight = (1.0 if index < count else Modes.spare_weight) / sizes.max()
            self._thetas += pencil.thetas(weight * vector)
            self.sizes, squares = (
                np.maximum(self.sizes, weight * sizes),
                squares + abs(weight * pencil.rows(value, vector)) ** 2,
            )
        by_piece = np.split(squares, np.cumsum([piece.rows for piece in pencil.objective.pieces]))
        self._residuals = norms_of(pencil.objective, by_piece.__getitem__, pencil.statement.must_hold)


class Search:
    def __init__(self, problem: Eigenproblem, count: int, near: complex, backend: Backend, seed: int) -> None:
        self.problem, self.count, self.near, self._backend = problem, count, near, backend
        self._masses, self._rng = problem.masses(), np.random.default_rng(seed)

    def pencil(self, shift: complex, models: list[Cells]) -> Pencil:
        return Pencil(self.problem.shifted(shift), self._masses, shift, models, self._backend)

    def solved(self, pencil: Pencil, start: Any, error: float) -> Spectrum:
        """`error` is roughly that of the cells."""
        tol = max(Modes.below_error * error, Modes.least_tol)
        with self._backend.threads_for(pencil.objective.flops):
            spectrum = nearest(pencil, self.near, self.count, start, tol, self._rng)
        if len(spectrum.values) < self.count:
            raise ValueError(f"eigenmodes: only {len(spectrum.values)} modes can be found, not {self.count}")
        return spectrum

    def _first_models(self, statement: Statement) -> list[Cells]:
        meshes, wanted = {}, Modes.coefficients * (self.count + Modes.spare)
        self._backend.require(Modes.copies * wanted * self.count, f"a search for {self.count:,} modes", "ask for fewer")
        for domain, fields in by_domain(statement).items():
            mesh = Surveyor(statement, domain, fields).first_mesh(least_degrees(statement, fields))
            while numbering(mesh).starts[-1] < wanted:
                mesh = halved(domain, mesh)
            meshes |= dict.fromkeys(fields, mesh)
        return [Cells(meshes[field]) for field in statement.networks]

    def _smooth(self, pencil: Pencil) -> Any:
        sizes = np.concatenate([numbering(model.mesh).magnitudes for model in pencil.models])
        return pencil.vector(sizes * self._rng.normal(size=len(sizes)))

    def _first(self) -> Pencil:
        """Its shift is just beside `near`, which may well be an eigenvalue."""
        pencil = self.pencil(self.near, self._first_models(self.problem.shifted(self.near)))
        return self.pencil(self.near - Modes.offset * pencil.spread(self._smooth(pencil)), list(pencil.models))

    def _shift(self, values: Any, shift: complex) -> complex:
        """One in a gap, as least squares loses a mode whose eigenvalue is nearer to it than the cells' error."""
        distances = abs(values - self.near)
        room = (distances[-1] - distances[: self.count].max()) / 2
        shifts = np.append(self.near + room * np.array(Modes.shifts), shift)
        gaps = abs(shifts[:, None] - values).min(axis=1)
        is_good = gaps >= Modes.gap_share * gaps.max()
        return complex(min(shifts[is_good], key=lambda own: abs(own - self.near)))

    def run(self, tol: float) -> Found:
        pencil, history = self._first(), list[tuple[float, float]]()
        start, error, least, idle, work = self._smooth(pencil), Modes.first_error, inf, 0, 0.0
        while True:
            spectrum, statement = self.solved(pencil, start, error), pencil.statement
            found, shift = _Resolution(pencil, spectrum, self.count), self._shift(spectrum.values, pencil.shift)
            history.append((found.imbalance**2 / 2, perf_counter()))
            is_off = (found.sizes > Meshing.noise) & (found.sizes < 1 / Meshing.rescaling) & (len(history) == 1)
            if len(history) == 1 and (
                is_off.any() or _gap(spectrum, pencil.shift) < Modes.gap_share * _gap(spectrum, shift)
            ):
                factors = np.where(is_off, found.sizes, 1.0).tolist()
                pencil = self.pencil(
                    shift, [replace(one, scale=own) for one, own in zip(pencil.models, factors, strict=True)]
                )
                continue
            error, work = found.error, work + price(statement, found.meshes).seconds
            least, idle = (error, 0) if error < least / Meshing.clear_gain else (least, idle + 1)
            is_idle = idle >= Meshing.patience[error > Meshing.rough]
            if error <= max(tol, Meshing.round_off) or (is_idle and error < Meshing.rounding):
                return Found(pencil, spectrum, error, Status.converged, "", history)
            meshes = (
                "refinement no longer lowers it"
                if is_idle
                else finer_meshes(statement, found, tol, work, self._has_room)
            )
            if isinstance(meshes, str):
                return Found(
                    pencil,
                    spectrum,
                    error,
                    Status.stalled,
                    f"the cells' indicator is {error:.0e}, and {meshes}",
                    history,
                )
            pencil, start = self.moved(pencil, spectrum, shift, meshes)

    def _has_room(self, floats: float) -> bool:
        return self._backend.has_room(Cost.memory_margin * floats) and floats < Cost.most_floats

    def moved(
        self, pencil: Pencil, spectrum: Spectrum, shift: complex, meshes: Mapping[Domain, Mesh]
    ) -> tuple[Pencil, Any]:
        """On other meshes, with a start that holds all these modes."""
        mixture = (spectrum.vectors / np.linalg.norm(spectrum.vectors, axis=0)).sum(axis=1)
        chosen, theta, *_ = moved_to(pencil.statement, Refinement(pencil.chosen, pencil.thetas(mixture)[0]), meshes)
        finer = self.pencil(shift, [model for model in chosen.models if isinstance(model, Cells)])
        return finer, finer.vector(theta)


def _gap(spectrum: Spectrum, shift: complex) -> float:
    return float(abs(spectrum.values - shift).min())
