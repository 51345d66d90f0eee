"""Several modes on one mesh, which is refined for all of them together."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity import (
    Indicators,
    Refinement,
    finer_meshes,
    first_mesh,
    halved,
    moved_to,
    norms_of,
    price,
)
from .._backend import Backend
from .._core import Loop, Status
from .._discretisation import by_domain, clips_exactly
from .._geometry import Mesh
from .._language import Domain, Field
from .._models import Cells, numbering, raised
from .._settings import Cost, Meshing, Modes
from .eigenproblem import Eigenproblem
from .pencil import Pencil
from .spectrum import Spectrum, Subspace, mixture


class Found(NamedTuple):
    pencil: Pencil
    spectrum: Spectrum
    error: float
    """The cells' largest indicator."""
    energy: float
    """Of the modes' residuals."""
    reason: str = ""
    """Why refinement ended short of `tol`, if it did."""


class _Resolution(Indicators):
    """Of the modes together, each in its own size. The spare ones need few digits."""

    def __init__(self, pencil: Pencil, spectrum: Spectrum, count: int) -> None:
        super().__init__(pencil.statement, pencil.chosen)
        self._objective, self._thetas, squares = pencil.objective, [], np.zeros(pencil.objective.rows)
        scales, self.sizes = [model.scale for model in pencil.models], np.zeros(len(pencil.models))
        """Of each field in its scale, in the mode that has most of it."""
        for index, (vector, source) in enumerate(zip(spectrum.vectors.T, spectrum.sources.T, strict=True)):
            sizes = np.max([self._sizes(theta, scales) for theta in pencil.columns.split(vector)], axis=0)
            weight = (1.0 if index < count else Modes.spare_weight) / sizes.max()
            self._thetas += pencil.columns.split(weight * vector)
            self.sizes = np.maximum(self.sizes, weight * sizes)
            squares += abs(weight * pencil.residual(vector, source)) ** 2
        by_piece = np.split(squares, np.cumsum([piece.rows for piece in pencil.objective.pieces]))
        self._residuals = norms_of(pencil.objective, by_piece.__getitem__, pencil.statement.must_hold)

    def refined(self, target: float) -> dict[Domain, Mesh]:
        """In space, one cell is far cheaper than eight, and on a curved solid only one has a Gauss rule."""
        meshes = super().refined(target)
        for domain, mesh in self.meshes.items():
            is_alone = mesh.dimension == 3 and len(mesh) == 1 < len(meshes[domain])
            if is_alone and (mesh.degrees.max() < Modes.most_if_alone or not clips_exactly(domain)):
                meshes[domain] = raised(mesh, Modes.rise[target < self.error * Modes.gain])
        return meshes


class Search:
    """An iteration is one mesh."""

    found: Found | None = None
    """The latest modes. It is replaced whole, so Ctrl-C can't tear it."""

    def __init__(self, problem: Eigenproblem, count: int, near: complex, backend: Backend, seed: int) -> None:
        self.problem, self.count, self.near, self._backend = problem, count, near, backend
        self._masses, self._rng = problem.masses(), np.random.default_rng(seed)

    def _pencil(self, shift: complex, models: list[Cells]) -> Pencil:
        return Pencil(self.problem.shifted(shift), self._masses, shift, models, self._backend)

    def _searched(self, pencil: Pencil, start: Any, count: int, tol: float) -> tuple[Subspace, Spectrum]:
        subspace = Subspace(pencil, self.near, tol, self._rng)
        with self._backend.threads_for(pencil.objective.flops):
            spectrum = subspace.extended(count, pencil.source(start))
        if len(spectrum.values) < self.count:
            found = f"only {len(spectrum.values)} modes can be found, not {self.count}"
            raise ValueError(f"eigenmodes: {found}; ask for fewer, or check the conditions")
        return subspace, spectrum

    def thoroughly(
        self, pencil: Pencil, start: Any, error: float, begun: tuple[Subspace, Spectrum] | None = None
    ) -> Spectrum:
        """With all copies, and well below the cells' `error`. A search that has `begun` may be accurate enough."""
        tol = max(Modes.below_error * min(error, 1.0), Modes.least_tol)
        if not (begun and begun[0].tol <= Modes.slack * tol):
            begun = self._searched(pencil, start, self.count, tol)
        with self._backend.threads_for(pencil.objective.flops):
            return begun[0].completed(begun[1], self.count)

    def _first_models(self) -> list[Cells]:
        statement, meshes = self.problem.shifted(self.near), dict[Field, Mesh]()
        wanted = Modes.coefficients * (self.count + Modes.spare)
        self._backend.require(Modes.copies * wanted * self.count, f"a search for {self.count:,} modes", "ask for fewer")
        for domain, fields in by_domain(statement).items():
            mesh = first_mesh(statement, domain, fields)
            while numbering(mesh).starts[-1] < wanted:
                mesh = halved(domain, mesh)
            meshes |= dict.fromkeys(fields, mesh)
        return [Cells(meshes[field]) for field in statement.networks]

    def _first(self) -> tuple[Pencil, Any]:
        """A first look, from beside `near`, which may well be an eigenvalue, shows a gap and the fields' scales."""
        pencil = self._pencil(self.near, self._first_models())
        sizes = np.concatenate([numbering(model.mesh).magnitudes for model in pencil.models])
        start = pencil.columns.joined(sizes * self._rng.normal(size=len(sizes)))
        source = pencil.source(start)
        spread = np.linalg.norm(pencil.residual(start, 0 * source)) / np.linalg.norm(source)
        if not np.isfinite(spread):
            raise ValueError("eigenmodes: a coefficient is not finite, or the level has no effect")
        pencil = self._pencil(self.near - Modes.offset * float(spread), pencil.models)
        _, spectrum = self._searched(pencil, start, self.count + Modes.spare, Modes.rough_tol)
        sizes = self._noted(pencil, spectrum).sizes
        scales = np.where((sizes > Meshing.noise) & (sizes < 1 / Meshing.rescaling), sizes, 1.0).tolist()
        models = [replace(model, scale=scale) for model, scale in zip(pencil.models, scales, strict=True)]
        return self._pencil(self._shift(spectrum, pencil.shift), models), start

    def _shift(self, spectrum: Spectrum, shift: complex) -> complex:
        """One in a gap, as least squares loses a mode whose eigenvalue is nearer to it than the cells' error."""
        distances = abs(spectrum.values - self.near)
        room = (distances[-1] - distances[: self.count].max()) / 2
        shifts = np.append(self.near + room * np.linspace(-1, 1, Modes.shifts), shift)
        gaps = abs(shifts[:, None] - spectrum.values).min(axis=1)
        return complex(min(shifts[gaps >= Modes.gap_share * gaps.max()], key=lambda own: abs(own - self.near)))

    def _effort(self, pencil: Pencil) -> float:
        return min(1 + Modes.effort * self.count, Modes.most_effort) * (Modes.effort_if_cut if pencil.is_cut else 1)

    def _fits(self, floats: float) -> bool:
        return self._backend.has_room(Cost.memory_margin * floats) and floats < Cost.most_floats

    def _noted(self, pencil: Pencil, spectrum: Spectrum) -> _Resolution:
        """Keep these modes as the latest, and return how well the cells resolve them."""
        resolution = _Resolution(pencil, spectrum, self.count)
        self.found = Found(pencil, spectrum, resolution.error, resolution.imbalance**2 / 2)
        return resolution

    def run(self, loop: Loop) -> Status:
        if status := loop.interruption():
            return status
        pencil, start = self._first()
        assert self.found
        loop.begin([(self.found.energy, 0.0)])
        tol, least, idle, work, expected = loop.budget.tol, inf, 0, 0.0, Modes.first_error
        while True:
            begun = self._searched(pencil, start, self.count + Modes.spare, Modes.below_error * expected)
            spectrum = begun[1]
            resolution, shift = self._noted(pencil, spectrum), self._shift(spectrum, pencil.shift)
            work += self._effort(pencil) * price(pencil.statement, resolution.meshes).seconds
            least, idle = (resolution.error, 0) if resolution.error < least / Meshing.clear_gain else (least, idle + 1)
            expected = Modes.gain * min(least, 1.0)

            meshes = self._finer(pencil, resolution, tol, work, idle)
            if isinstance(meshes, str):
                spectrum = self.thoroughly(pencil, mixture(pencil, spectrum), resolution.error, begun)
                self.found = self.found._replace(spectrum=spectrum)
                before, after = (np.sort(abs(own.values[: self.count] - shift)) for own in (begun[1], spectrum))
                if not np.allclose(before, after, rtol=Modes.margin, atol=0):  # modes that the cells may not suit yet
                    meshes = self._finer(pencil, self._noted(pencil, spectrum), tol, work, idle)
            loop.count(self.found.energy)

            if isinstance(meshes, str):
                self.found = self.found._replace(reason=meshes)
                return Status.stalled if meshes else Status.converged
            if status := loop.interruption():
                return status
            pencil, start = self.moved(pencil, spectrum, shift, meshes)

    def _finer(self, pencil: Pencil, found: Indicators, tol: float, work: float, idle: int) -> dict[Domain, Mesh] | str:
        """Or why there are none: no words, if none are needed."""
        is_idle = idle >= Meshing.patience[found.error > Meshing.rough]
        if found.error <= max(tol, Meshing.round_off) or (is_idle and found.error < Meshing.rounding):
            return ""
        if is_idle:
            return f"refinement no longer lowered the cells' indicator, {found.error:.0e}"
        meshes = finer_meshes(pencil.statement, found, tol, work, self._fits, self._effort(pencil))
        return f"the cells' indicator is {found.error:.0e}, and {meshes}" if isinstance(meshes, str) else meshes

    def moved(
        self, pencil: Pencil, spectrum: Spectrum, shift: complex, meshes: Mapping[Domain, Mesh]
    ) -> tuple[Pencil, Any]:
        """On other meshes, with a start that holds all these modes."""
        start = Refinement(pencil.chosen, pencil.columns.split(mixture(pencil, spectrum))[0])
        chosen, theta, *_ = moved_to(pencil.statement, start, meshes)
        finer = self._pencil(shift, [model for model in chosen.models if isinstance(model, Cells)])
        return finer, finer.columns.joined(theta)
